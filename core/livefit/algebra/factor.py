"""A float64 copy of the factorisation, which predicts each row in O(p²) where a refit costs O(p³).

It is derived from the exact solution, about the columns' means, and then follows rows by
square-root-free Givens rotations (Gentleman 1973). It never feeds back into the sums.

A factor is one flat array. First come three vectors: the pivots D, the centres and the tolerances.
Then come the rows of the unit triangle U, each from the group of lanes with its diagonal, padded
with zeros. Where rows are unlearnt, it ends with the peak of each pivot since it was derived.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from livefit.algebra import double_double as dd
from livefit.algebra import simd
from livefit.algebra.simd import LANES, fma
from livefit.algebra.solve import RANK_TOLERANCE, Solution
from livefit.jit import Floats, Ints, inner_kernel, unsigned

MAX_CANCELLATION = 1e3
"""A rotation loses digits as a pivot grows or shrinks. Past this ratio, derive afresh."""

_ROUNDING = 1e-28

_PIVOT, _CENTRE, _TOLERANCE, _TRIANGLE = range(4)


@register_jitable
def padded(width: int) -> int:
    return (width + LANES - 1) & -LANES


@inner_kernel
def _index(part: int, column: int, width: int) -> int:
    return unsigned(part * width + column)


@register_jitable
def _entry(row: Any, column: Any, width: int) -> Any:
    """Where U[row, column] stands. Kernels pass numbers; other callers pass arrays."""
    group = row & -LANES
    skipped = group * (row - group + 1) + (group * (group - LANES) >> 1)
    return _TRIANGLE * width + row * padded(width) - skipped + column


@register_jitable
def peaks_start(width: int) -> int:
    return int(_entry(width - 2, padded(width), width))


def factor_size(width: int, has_peaks: bool) -> int:
    return peaks_start(width) + width * has_peaks


def blank(width: int, has_peaks: bool) -> Floats:
    """The factor of no rows."""
    factor, rows = np.zeros(factor_size(width, has_peaks)), np.arange(width - 1)
    factor[_entry(rows, rows, width)] = 1
    return factor


def positions(columns: Ints, width: int) -> Ints:
    """Where the vectors and the strict triangle of these columns stand in a factor of `width`."""
    rows, others = (columns[side] for side in np.triu_indices(len(columns), 1))
    vectors = np.arange(_TRIANGLE)[:, None] * width + columns
    return np.append(vectors, _entry(rows, others, width))


@inner_kernel
def derive(solution: Solution, factor: Floats) -> None:
    width = len(solution.scales)
    for j in range(width):
        for k in range(min(j + 1, width - 1)):
            factor[_entry(k, j, width)] = solution.upper[j, 0, k] if k < j else 1.0
        factor[_index(_PIVOT, j, width)] = solution.pivots[0, j]
        tolerance = math.inf if solution.excluded[j] else RANK_TOLERANCE * solution.scales[j]
        factor[_index(_TOLERANCE, j, width)] = tolerance
    for j in range(len(factor) - peaks_start(width)):
        factor[peaks_start(width) + j] = solution.pivots[0, j]
    for j in range(1, width):
        # U's first row holds the means. Their high parts become the centres; the rest stays.
        factor[_index(_CENTRE, j, width)], factor[_entry(0, j, width)] = dd.load(
            solution.upper[j], 0
        )


@inner_kernel
def residual_sum(factor: Floats, width: int) -> tuple[float, bool]:
    """No less than rounding in float64 accounts for; and whether it is more than that."""
    rounding = factor[_index(_TOLERANCE, width - 1, width)] * (_ROUNDING / RANK_TOLERANCE)
    residual = factor[_index(_PIVOT, width - 1, width)]
    return max(residual, rounding), residual > rounding


@inner_kernel
def distances(factor: Floats, z: Floats, width: int, total_weight: float, found: Floats) -> None:
    """How far a row is from each column's mean, or from 0 without an intercept.

    Each is a square with a sign, over the variance that the column has beyond the earlier ones.
    """
    weight, zero = simd.repeat(total_weight), simd.repeat(0.0)
    for j in range(1, width - 1, LANES):
        centred = simd.load(z, j) - simd.load(factor, _CENTRE * width + j)
        offset, pivot = centred - simd.load(factor, _TRIANGLE * width + j), simd.load(factor, j)
        inverse = weight / pivot
        ratio = simd.most(inverse - inverse + inverse, zero)  # NaN, and so 0, without a pivot
        simd.store(found, j, offset * ratio * simd.most(offset, -offset))
    for j in range(width - 1, len(found)):
        found[j] = 0.0


@inner_kernel
def sweep(
    factor: Floats, z: Floats, width: int, weight: float, usual_weight: float, rest: Floats
) -> tuple[float, float, int, bool]:
    """Predict a row and, in the same pass, rotate it in; or out, if its weight is negative.

    Returns the prediction, its leverage, the model's rank, and whether the earlier rows determine
    the prediction. A factor that has learnt an undetermined row must be derived again.
    `rest` is padded scratch: what is left of each column once those before it are taken out.
    """
    y, learn = width - 1, weight != 0
    for j in range(len(rest)):
        rest[j] = (z[0, j] - factor[_index(_CENTRE, j, width)]) + z[1, j] if j < y else 0.0
    # The target is kept out of its own prediction, even in the rounding.
    target = (z[0, y] - factor[_index(_CENTRE, y, width)]) + z[1, y]
    spread, leverage, rank, determined = 1 / weight, 0.0, 0, True
    at = _TRIANGLE * width
    for j in range(y):
        own, pivot, gain = rest[j], factor[j], 0.0
        if pivot == 0:
            tolerance = factor[_index(_TOLERANCE, j, width)]
            determined &= own * own <= tolerance * (1 / usual_weight + leverage)
        else:
            rank += 1
            growth, ratio = weight * own * own, own / pivot
            leverage += own * ratio
            weight = 1 / (spread + leverage)
            gain = weight * ratio
            if learn:
                factor[j] += growth
        # The 1 on U's diagonal clears rest[j], so lanes up to j hold zeros and change nothing.
        for column in range(j & -LANES, len(rest), LANES):
            row = simd.load(factor, at)
            left = fma(simd.repeat(-own), row, simd.load(rest, column))
            simd.store(rest, column, left)
            if learn:
                simd.store(factor, at, fma(simd.repeat(gain), left, row))
            at += LANES
        if learn:
            factor[unsigned(at - len(rest) + y)] += gain * target
    if learn:
        factor[y] += weight * (target + rest[y]) ** 2
    return factor[_index(_CENTRE, y, width)] - rest[y], leverage, rank, determined


@inner_kernel
def unlearn(factor: Floats, z: Floats, width: int, weight: float, rest: Floats) -> bool:
    """Rotate a row out. False when too much has cancelled, and the factor must be derived again."""
    for j in range(width):
        peak = unsigned(peaks_start(width) + j)
        factor[peak] = max(factor[peak], factor[j])
    sweep(factor, z, width, -weight, weight, rest)
    sound = True
    for j in range(width):
        peak = factor[unsigned(peaks_start(width) + j)]
        is_noise = j == width - 1 and peak <= factor[_index(_TOLERANCE, j, width)]
        sound &= is_noise or factor[j] * MAX_CANCELLATION >= peak
    return sound
