"""A float64 copy of the factorisation, which predicts each row in O(p²) where a refit costs O(p³).

It is derived from the exact solution, about the columns' means, and then follows rows by
square-root-free Givens rotations (Gentleman 1973). It never feeds back into the sums.

A factor is one flat array: the stored triangle, with D on its diagonal and U above it; then for
each column a centre, a tolerance, and the peak of its pivot since the factor was derived.
"""

import math

import numpy as np

from livefit.algebra import double_double as dd
from livefit.algebra.solve import RANK_TOLERANCE, Solution
from livefit.algebra.sums import position, triangle_places, triangle_size
from livefit.jit import Floats, Ints, inner_kernel, unsigned

MAX_CANCELLATION = 1e3
"""A rotation loses digits as a pivot grows or shrinks. Past this ratio, derive afresh."""

_CENTRE, _TOLERANCE, _PEAK = range(3)


def factor_size(width: int) -> int:
    return triangle_size(width) + 3 * width


def factor_places(columns: Ints, width: int) -> Ints:
    """Where the factor of these columns stands within a factor of `width` columns."""
    vectors = (triangle_size(width) + part * width + columns for part in range(3))
    return np.concatenate([triangle_places(columns, width), *vectors])


@inner_kernel
def _place(part: int, column: int, width: int) -> int:
    return unsigned((width * (width + 1) >> 1) + part * width + column)


@inner_kernel
def derive(solution: Solution, factor: Floats) -> None:
    width = len(solution.scales)
    for j in range(width):
        for k in range(j):
            factor[position(k, j, width)] = solution.upper[j, 0, k]
        factor[position(j, j, width)] = factor[_place(_PEAK, j, width)] = solution.pivots[0, j]
        tolerance = math.inf if solution.excluded[j] else RANK_TOLERANCE * solution.scales[j]
        factor[_place(_TOLERANCE, j, width)] = tolerance
    for j in range(1, width):
        # U's first row holds the means. Their high parts become the centres; the rest stays.
        factor[_place(_CENTRE, j, width)], factor[j] = dd.load(solution.upper[j], 0)


@inner_kernel
def residual_sum(factor: Floats, width: int) -> float:
    return max(0.0, float(factor[position(width - 1, width - 1, width)]))


@inner_kernel
def sweep(
    factor: Floats, z: Floats, weight: float, usual_weight: float, rest: Floats
) -> tuple[float, float, int, bool]:
    """Predict a row and, in the same pass, rotate it in; or out, if its weight is negative.

    Returns the prediction, its leverage, the model's rank, and whether the earlier rows determine
    the prediction. A factor that has learnt an undetermined row must be derived again.
    `rest` is scratch: what is left of each column once the columns before it are taken out.
    """
    width = len(rest)
    y, learn = width - 1, weight != 0
    for j in range(width):
        rest[j] = (z[0, j] - factor[_place(_CENTRE, j, width)]) + z[1, j]
    target, rest[y] = rest[y], 0.0  # kept out of its own prediction, even in the rounding
    spread, leverage, rank, determined = 1 / weight, 0.0, 0, True
    for j in range(y):
        own, pivot = rest[j], factor[position(j, j, width)]
        if pivot == 0:
            tolerance = factor[_place(_TOLERANCE, j, width)]
            determined &= own * own <= tolerance * (1 / usual_weight + leverage)
            continue
        rank += 1
        growth, ratio = weight * own * own, own / pivot
        leverage += own * ratio
        weight = 1 / (spread + leverage)
        gain = weight * ratio
        for k in range(j + 1, width):
            at = position(j, k, width)
            left = rest[unsigned(k)] = dd.fma(-own, factor[at], rest[unsigned(k)])
            if learn:
                factor[at] = dd.fma(gain, left, factor[at])
        if learn:
            factor[position(j, j, width)] += growth
            factor[position(j, y, width)] += gain * target
    if learn:
        factor[position(y, y, width)] += weight * (target + rest[y]) ** 2
    return factor[_place(_CENTRE, y, width)] - rest[y], leverage, rank, determined


@inner_kernel
def unlearn(factor: Floats, z: Floats, weight: float, rest: Floats) -> bool:
    """Rotate a row out. False when too much has cancelled, and the factor must be derived again."""
    width = len(rest)
    for j in range(width):
        peak = _place(_PEAK, j, width)
        factor[peak] = max(factor[peak], factor[position(j, j, width)])
    sweep(factor, z, -weight, weight, rest)
    sound = True
    for j in range(width):
        peak = factor[_place(_PEAK, j, width)]
        is_noise = j == width - 1 and peak <= factor[_place(_TOLERANCE, j, width)]
        sound &= is_noise or factor[position(j, j, width)] * MAX_CANCELLATION >= peak
    return sound
