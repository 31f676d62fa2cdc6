"""Least squares from the sums: S = UᵀDU in double-double, leaving out undetermined terms."""

import math
from typing import NamedTuple, Self

import numpy as np

from livefit.algebra import double_double as dd
from livefit.algebra.sums import position
from livefit.jit import Floats, inner_kernel, lean_kernel

RANK_TOLERANCE = 1e-24
"""The share of a column's squared size that must be its own, or the column is left out.

NIST's Filip problem scores 4e-19 and Unix timestamps 1e-18. Columns that are collinear but for
the rounding of their inputs (°F beside °C) score under 1e-26.
"""


class Solution(NamedTuple):
    """Every column of z regressed on the kept columns before it. The last column is y."""

    upper: Floats  # (width, 2, width): upper[j] is column j of the unit triangle U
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
    noise = rounding_share(rows)
    for j in range(width):
        pivot = _eliminate(sums, j, upper, pivots, slopes[j])
        if 0 < j < width - 1 and sums[0, position(j, j, width)] > 0:
            pivot = dd.add(pivot, (penalty, 0.0))
        _back_substitute(j, upper, slopes[j])
        # S_jj alone is too small a scale for `duration = end - start`, hence the other columns.
        scales[j] = sums[0, position(j, j, width)]
        for k in range(j):
            scales[j] += (slopes[j, 0, k] * math.sqrt(sums[0, position(k, k, width)])) ** 2
        tolerance = noise if j == width - 1 else noise + RANK_TOLERANCE
        kept = pivot[0] > tolerance * scales[j] and not excluded[j]
        dd.store(pivots, j, pivot if kept else (0.0, 0.0))


@inner_kernel
def _eliminate(sums: Floats, j: int, upper: Floats, pivots: Floats, scaled: Floats) -> dd.Pair:
    """Fill column j of U and return its pivot. `scaled` is scratch for that column of DU."""
    width = len(upper)
    column = upper[j]
    pivot = dd.load(sums, position(j, j, width))
    is_used = pivot[0] > 0  # a model may have met few of a category's levels
    for k in range(j):
        entry = ratio = (0.0, 0.0)
        if pivots[0, k] > 0 and is_used:
            entry = dd.load(sums, position(k, j, width))
            for i in range(k):
                entry = dd.subtract(entry, dd.raw_product(dd.load(scaled, i), dd.load(upper[k], i)))
            ratio = dd.divide(entry, dd.load(pivots, k))
            pivot = dd.subtract(pivot, dd.raw_product(entry, ratio))
        dd.store(scaled, k, entry)
        dd.store(column, k, ratio)
    return pivot


@inner_kernel
def _back_substitute(j: int, upper: Floats, slopes: Floats) -> None:
    for k in range(j):
        dd.store(slopes, k, dd.load(upper[j], k))
    for k in range(j - 1, 0, -1):
        if slopes[0, k] != 0:
            slope = dd.load(slopes, k)
            for i in range(k):
                step = dd.raw_product(slope, dd.load(upper[k], i))
                dd.store(slopes, i, dd.subtract(dd.load(slopes, i), step))
