"""The running sums S = Σzzᵀ over rows z = (1, x₁ … xₚ, y).

S holds n, Σx, Σy, Σxy, Σx² and every cross term, and is all that least squares needs. A fit
subtracts these sums from one another: at x ≈ 1.7e9, Σx² and (Σx)²/n agree in their first 17 digits
and float64 is left with nothing. So each sum is a double-double.

S is symmetric, and only its upper triangle is stored, row after row, with shape (2, size).
"""

from livefit import double_double as dd
from livefit.jit import Floats, inner_kernel, unsigned


@inner_kernel
def position(row: int, column: int, width: int) -> int:
    """Where (row, column) stands in a stored triangle, for row <= column."""
    return unsigned(row * width - (row * (row + 1) >> 1) + column)


@inner_kernel
def sums_of_row(z: Floats, sums: Floats) -> None:
    """Write zzᵀ, the sums of one row."""
    width = z.shape[1]
    for row in range(width):
        left = dd.load(z, row)
        for column in range(row, width):
            product = dd.raw_product(left, dd.load(z, unsigned(column)))
            dd.store(sums, position(row, column, width), product)


@inner_kernel
def merge(sums: Floats, other: Floats) -> None:
    """Add `other` into `sums`."""
    for at in range(sums.shape[1]):
        dd.store(sums, at, dd.add(dd.load(sums, at), dd.load(other, at)))
