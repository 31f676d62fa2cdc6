"""Least squares from the sums: S = UᵀDU in double-double, leaving out undetermined terms."""

import math
from typing import NamedTuple, Self

import numpy as np

from livefit.algebra import double_double as dd
from livefit.algebra.sums import position
from livefit.jit import Floats, inner_kernel, lean_kernel, unsigned

RANK_TOLERANCE = 1e-24
"""The share of a column's squared size that must be its own, or the column is left out.

NIST's Filip problem scores 4e-19 and Unix timestamps 1e-18. Columns that are collinear but for
the rounding of their inputs (°F beside °C) score under 1e-26.
"""


class Solution(NamedTuple):
    """Every column of z regressed on the kept columns before it. The last column is y."""

    upper: Floats  # (width, 2, width): column j of the unit triangle U, and past j, its row j
    slopes: Floats  # (width, 2, width): slopes[j] are the coefficients of column j's regression
    pivots: Floats  # (2, width): its residual sum of squares; 0 for a column that is left out
    scales: Floats  # (width): the squared size of the numbers that cancelled to give that pivot
    excluded: np.ndarray  # (width): set by the caller, for columns that are no part of the model

    @classmethod
    def of(cls, width: int) -> Self:
        upper, slopes = np.zeros((2, width, 2, width))
        return cls(upper, slopes, np.zeros((2, width)), np.zeros(width), np.zeros(width, bool))


@inner_kernel
def rounding_share(rows: float) -> float:
    """The share of a sum that may be rounding error. A repeated addend rounds the same way."""
    return 1e-30 + 1e-32 * rows


@lean_kernel
def solve(sums: Floats, rows: float, penalty: float, solution: Solution) -> None:
    """Factorise column by column, so that of collinear terms the later one goes."""
    upper, slopes, pivots, scales, excluded = solution
    width = len(scales)
    noise, kept_end = rounding_share(rows), 0
    for j in range(width):
        pivot = _eliminate(sums, j, kept_end, upper, pivots, slopes[j])
        if 0 < j < width - 1 and sums[0, position(j, j, width)] > 0:
            pivot = dd.add(pivot, (penalty, 0.0))
        _back_substitute(j, upper, slopes[j])
        # S_jj alone is too small a scale for `duration = end - start`, hence the other columns.
        scales[j] = sums[0, position(j, j, width)]
        for k in range(kept_end):
            scales[j] += (slopes[j, 0, k] * math.sqrt(sums[0, position(k, k, width)])) ** 2
        tolerance = noise if j == width - 1 else noise + RANK_TOLERANCE
        kept = pivot[0] > tolerance * scales[j] and not excluded[j]
        dd.store(pivots, j, pivot if kept else (0.0, 0.0))
        kept_end = j + 1 if kept else kept_end


@inner_kernel
def spans_constant(sums: Floats, rows: float, solution: Solution) -> bool:
    """Whether the kept terms can add up to column 0, given a solution without it or a penalty."""
    upper, slopes, pivots, scales, _ = solution
    width, residual = len(scales), dd.load(sums, 0)
    scaled = slopes[0]  # column 0 has no regression of its own to keep here
    for k in range(width):
        dd.store(scaled, k, dd.load(sums, position(0, k, width)))
    for k in range(1, width - 1):
        if pivots[0, k] > 0:
            entry = dd.load(scaled, k)
            residual = dd.subtract(
                residual, dd.raw_product(entry, dd.divide(entry, dd.load(pivots, k)))
            )
            for j in range(k + 1, width - 1):
                share = dd.raw_product(entry, dd.load(upper[j], k))
                dd.store(scaled, j, dd.subtract(dd.load(scaled, j), share))
    return bool(residual[0] <= (rounding_share(rows) + RANK_TOLERANCE) * sums[0, 0])


@inner_kernel
def _eliminate(
    sums: Floats, j: int, kept_end: int, upper: Floats, pivots: Floats, scaled: Floats
) -> dd.Pair:
    """Fill column j of U and return its pivot. `scaled` is scratch for that column of DU."""
    width = len(upper)
    pivot = dd.load(sums, position(j, j, width))
    is_used = pivot[0] > 0  # a model may have met few of a category's levels
    for k in range(kept_end):
        dd.store(scaled, k, dd.load(sums, position(k, j, width)))
    for k in range(j):
        ratio = (0.0, 0.0)
        if pivots[0, k] > 0 and is_used:
            entry = dd.load(scaled, k)
            ratio = dd.divide(entry, dd.load(pivots, k))
            pivot = dd.subtract(pivot, dd.raw_product(entry, ratio))
            _subtract_multiple(scaled, entry, upper[k], k + 1, kept_end)
            dd.store(upper[k], j, ratio)
        dd.store(upper[j], k, ratio)
    return pivot


@inner_kernel
def _back_substitute(j: int, upper: Floats, slopes: Floats) -> None:
    for k in range(j):
        dd.store(slopes, k, dd.load(upper[j], k))
    for k in range(j - 1, 0, -1):
        if slopes[0, k] != 0:
            _subtract_multiple(slopes, dd.load(slopes, k), upper[k], 0, k)


@inner_kernel
def _subtract_multiple(target: Floats, scale: dd.Pair, other: Floats, start: int, end: int) -> None:
    """No step waits for the one before, as it would in a dot product, so the vector unit helps."""
    for step in range(end - start):
        at = unsigned(start + step)
        dd.store(
            target, at, dd.subtract(dd.load(target, at), dd.raw_product(scale, dd.load(other, at)))
        )
