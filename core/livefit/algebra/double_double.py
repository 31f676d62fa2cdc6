"""Arithmetic on pairs of float64s: `(high, low)` stands for high + low, about 32 digits.

Each result is right to about 1e-32 of the size of its operands (Dekker 1971).
"""

from livefit.algebra.simd import fma
from livefit.jit import Floats, inner_kernel

Pair = tuple[float, float]


@inner_kernel
def _normalise(high: float, low: float) -> Pair:
    total = high + low
    return total, low - (total - high)


@inner_kernel
def add(a: Pair, b: Pair) -> Pair:
    high = a[0] + b[0]
    part_of_b = high - a[0]
    rounding = (a[0] - (high - part_of_b)) + (b[0] - part_of_b)
    return _normalise(high, rounding + (a[1] + b[1]))


@inner_kernel
def subtract(a: Pair, b: Pair) -> Pair:
    return add(a, (-b[0], -b[1]))


@inner_kernel
def raw_product(a: Pair, b: Pair) -> Pair:
    """a·b, not normalised: good as an operand of `add`."""
    high = a[0] * b[0]
    return high, fma(a[0], b[1], fma(a[1], b[0], fma(a[0], b[0], -high)))


@inner_kernel
def multiply(a: Pair, b: Pair) -> Pair:
    return _normalise(*raw_product(a, b))


@inner_kernel
def divide(a: Pair, b: Pair) -> Pair:
    high = a[0] / b[0]
    remainder = subtract(a, raw_product(b, (high, 0.0)))
    return _normalise(high, remainder[0] / b[0])


@inner_kernel
def load(pairs: Floats, index: int) -> Pair:
    """Read from an array of shape (2, size): the high parts, then the low parts."""
    return pairs[0, index], pairs[1, index]


@inner_kernel
def store(pairs: Floats, index: int, value: Pair) -> None:
    pairs[0, index], pairs[1, index] = value
