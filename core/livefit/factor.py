"""A float64 copy of the factorisation, which predicts each row in O(p²) where a refit costs O(p³).

It is derived from the exact solution, about the columns' means, and then follows new rows by
square-root-free Givens rotations (Gentleman 1973). It never feeds back into the sums.

A factor is one flat array: the stored triangle, with D on its diagonal and U above it; a centre
and a tolerance for each column; and the number of rows behind it.
"""

import math

from livefit import double_double as dd
from livefit.jit import Floats, inner_kernel, unsigned
from livefit.solve import RANK_TOLERANCE, Solution
from livefit.sums import position

ROWS = -1


def factor_size(width: int) -> int:
    return width * (width + 1) // 2 + 2 * width + 1


@inner_kernel
def _parts(factor: Floats, width: int) -> tuple[Floats, Floats, Floats]:
    """The triangle, the centres and the tolerances."""
    size = width * (width + 1) // 2
    return factor, factor[size:], factor[size + width :]


@inner_kernel
def derive(solution: Solution, rows: float, intercept: bool, factor: Floats) -> None:
    width = len(solution.scales)
    triangle, centres, tolerances = _parts(factor, width)
    for j in range(width):
        for k in range(j):
            triangle[position(k, j, width)] = solution.upper[j, 0, k]
        triangle[position(j, j, width)] = solution.pivots[0, j]
        tolerances[j] = RANK_TOLERANCE * solution.scales[j]
    for j in range(1, width):
        # U's first row holds the means. Their high parts become the centres; the rest stays.
        centres[j], triangle[j] = dd.load(solution.upper[j], 0)
    if not intercept:
        tolerances[0] = math.inf
    factor[ROWS] = rows


@inner_kernel
def residual_sum(factor: Floats, width: int) -> float:
    return float(factor[position(width - 1, width - 1, width)])


@inner_kernel
def sweep(factor: Floats, z: Floats, learn: bool, rest: Floats) -> tuple[float, float, int, bool]:
    """Predict a row and, in the same pass, rotate it in.

    Returns the prediction, 1 + its leverage, the model's rank, and whether the earlier rows
    determine the prediction. A factor that has learnt an undetermined row must be derived again.
    `rest` is scratch: what is left of each column once the columns before it are taken out.
    """
    width = len(rest)
    y = width - 1
    triangle, centres, tolerances = _parts(factor, width)
    for j in range(width):
        rest[j] = (z[0, j] - centres[j]) + z[1, j]
    target, rest[y] = rest[y], 0.0  # kept out of its own prediction, even in the rounding
    inflation, weight, rank, determined = 1.0, 1.0, 0, True
    for j in range(y):
        own, pivot = rest[j], triangle[position(j, j, width)]
        if pivot == 0:
            determined &= own * own <= tolerances[j] * inflation
            continue
        rank += 1
        growth, ratio = weight * own * own, own / pivot
        inflation += own * ratio
        weight = 1 / inflation
        gain = weight * ratio
        for k in range(j + 1, width):
            at = position(j, k, width)
            left = rest[unsigned(k)] = dd.fma(-own, triangle[at], rest[unsigned(k)])
            if learn:
                triangle[at] = dd.fma(gain, left, triangle[at])
        if learn:
            triangle[position(j, j, width)] += growth
            triangle[position(j, y, width)] += gain * target
    if learn:
        triangle[position(y, y, width)] += weight * (target + rest[y]) ** 2
        factor[ROWS] += 1
    return centres[y] - rest[y], inflation, rank, determined
