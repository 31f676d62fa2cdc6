"""The running sums S = Σw·zzᵀ over rows z = (1, x₁ … xₚ, y) of weight w.

S holds n, Σx, Σy, Σxy, Σx² and every cross term, and is all that least squares needs. A fit
subtracts these sums from one another: at x ≈ 1.7e9, Σx² and (Σx)²/n agree in their first 17 digits
and float64 is left with nothing. So each sum is a double-double.

S is symmetric, and only its upper triangle is stored, row after row, with shape (2, size).
"""

import numpy as np

from livefit.algebra import double_double as dd
from livefit.algebra import simd
from livefit.algebra.simd import LANES
from livefit.jit import Floats, Ints, inner_kernel, lean_kernel, unsigned

_VANISHING = 1e-250


def triangle_size(width: int) -> int:
    return width * (width + 1) // 2


def triangle_positions(columns: Ints, width: int) -> Ints:
    """Where the triangle of these columns stands within a triangle of `width` columns."""
    row, column = (columns[side] for side in np.triu_indices(len(columns)))
    return row * width - row * (row + 1) // 2 + column


@inner_kernel
def position(row: int, column: int, width: int) -> int:
    """Where (row, column) stands in a stored triangle, for row <= column."""
    return unsigned(row * width - (row * (row + 1) >> 1) + column)


@inner_kernel
def add_row(sums: Floats, z: Floats, width: int, weight: float, products: Floats) -> None:
    """Products are gathered first, so that adding them is one long loop for the vector unit.

    The triangle's rows for zeros in z are skipped, which is most of them for a category. Lanes run
    past a row's end, so both z and `products` need LANES - 1 spare columns.
    """
    start = at = 0
    for row in range(width):
        if z[0, row] == 0:
            _add_range(sums, products, start, at)
            start = at + width - row
        else:
            high, low = dd.raw_product(dd.load(z, row), (weight, 0.0))
            left = simd.repeat(high), simd.repeat(low)
            for step in range(0, width - row, LANES):
                right = simd.load(z, row + step), simd.load(z, z.shape[1] + row + step)
                product = dd.raw_product(left, right)
                simd.store(products, at + step, product[0])
                simd.store(products, products.shape[1] + at + step, product[1])
        at += width - row
    _add_range(sums, products, start, at)


@inner_kernel
def _add_range(sums: Floats, other: Floats, start: int, end: int) -> None:
    for step in range(end - start):
        at = unsigned(start + step)
        dd.store(sums, at, dd.add(dd.load(sums, at), dd.load(other, at)))


@lean_kernel
def merge(sums: Floats, other: Floats, scale: float) -> None:
    """Add `other`, scaled, into `sums`."""
    for at in range(sums.shape[1]):
        dd.store(sums, at, dd.add(dd.load(sums, at), dd.multiply(dd.load(other, at), (scale, 0.0))))


@lean_kernel
def shrink(sums: Floats, width: int, scale: float) -> None:
    """Scale the sums. A column that nears underflow, where its digits would go, is zeroed whole."""
    for at in range(sums.shape[1]):
        dd.store(sums, at, dd.multiply(dd.load(sums, at), (scale, 0.0)))
    for j in range(width):
        if sums[0, position(j, j, width)] < _VANISHING:
            for k in range(width):
                dd.store(sums, position(min(j, k), max(j, k), width), (0.0, 0.0))
