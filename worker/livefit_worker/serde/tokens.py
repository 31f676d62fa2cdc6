"""Kernels that read one JSON token. Each returns where it ends, or FAILED."""

import math
from fractions import Fraction

import numpy as np

from livefit.algebra import double_double as dd
from livefit.jit import Bytes, inner_kernel, unsigned

FAILED = -1
ANY_ESCAPE, BEYOND_ASCII = 1, 2
QUOTE, BACKSLASH, SPACE = b'"\\ '
ZERO, MINUS, PLUS, POINT, LOWER_E, LOWER_U = b"0-+.eu"
_LOWER_CASE = 0x20

_FULL = 10**17  # one more digit still fits an int64
_MAX_EXPONENT = 120
_POWERS_OF_TEN = np.array(
    [
        (float(power), float(power - Fraction(float(power))))
        for power in (Fraction(10) ** e for e in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1))
    ]
)
_SPACES = np.isin(np.arange(256), list(b" \t\r\n"))
_ESCAPES = np.isin(np.arange(256), list(b'"\\/bfnrt'))
_HEX_DIGITS = np.isin(np.arange(256), list(b"0123456789abcdefABCDEF"))
NULL, TRUE, FALSE = (np.frombuffer(word, np.uint8) for word in (b"null", b"true", b"false"))


@inner_kernel
def peek(data: Bytes, at: int, end: int) -> int:
    """The only read of a message's bytes: 0, which no token holds, past its end."""
    return int(data[unsigned(at)]) if at < end else 0


@inner_kernel
def skip_space(data: Bytes, at: int, end: int) -> int:
    while _SPACES[peek(data, at, end)]:
        at += 1
    return at


@inner_kernel
def read_word(data: Bytes, at: int, end: int, word: Bytes) -> int:
    for i in range(len(word)):
        if peek(data, at + i, end) != word[i]:
            return FAILED
    return at + len(word)


@inner_kernel
def read_string(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """From its opening quote. Also gives the widest kind of escape in it, or 0."""
    escaped = 0
    while True:
        at += 1
        byte = peek(data, at, end)
        if byte == QUOTE:
            return at + 1, escaped
        if byte < SPACE:
            return FAILED, escaped
        if byte == BACKSLASH:
            at, escaped = at + 1, max(escaped, ANY_ESCAPE)
            if peek(data, at, end) == LOWER_U:
                for i in range(1, 5):
                    if not _HEX_DIGITS[peek(data, at + i, end)]:
                        return FAILED, escaped
                is_low = peek(data, at + 1, end) == peek(data, at + 2, end) == ZERO
                if not is_low or peek(data, at + 3, end) >= ZERO + 8:
                    escaped = BEYOND_ASCII
            elif not _ESCAPES[peek(data, at, end)]:
                return FAILED, escaped


@inner_kernel
def _read_digits(data: Bytes, at: int, end: int, number: int) -> tuple[int, int]:
    """Append digits to a number, which turns negative once it has too many."""
    while True:
        digit = peek(data, at, end) - ZERO
        if unsigned(digit) > unsigned(9):
            return at, number
        has_room = unsigned(number) < unsigned(_FULL)
        at, number = at + 1, number * 10 + digit if has_room else -1


@inner_kernel
def read_number(data: Bytes, at: int, end: int, point: int) -> tuple[int, float]:
    """Also gives the nearest float64, or NaN where this quick method cannot be sure of it."""
    sign = -1.0 if peek(data, at, end) == MINUS else 1.0
    start = at + (sign < 0)
    at, digits = _read_digits(data, start, end, 0)
    if at == start or (at > start + 1 and peek(data, start, end) == ZERO):
        return FAILED, math.nan
    exponent = 0
    if peek(data, at, end) == point:
        start = at + 1
        at, digits = _read_digits(data, start, end, digits)
        exponent = start - at
    if at > start and peek(data, at, end) | _LOWER_CASE == LOWER_E:
        mark = peek(data, at + 1, end)
        start = at + 1 + (mark == MINUS or mark == PLUS)
        at, written = _read_digits(data, start, end, 0)
        exponent += -written if mark == MINUS else written
        digits = digits if written >= 0 else -1
    return at if at > start else FAILED, sign * _nearest_float(digits, exponent)


@inner_kernel
def _nearest_float(digits: int, exponent: int) -> float:
    if digits < 0 or abs(exponent) > _MAX_EXPONENT:
        return math.nan
    power = _POWERS_OF_TEN[unsigned(exponent + _MAX_EXPONENT)]
    rounded = float(digits)
    high, low = dd.raw_product((rounded, float(digits - int(rounded))), (power[0], power[1]))
    # The pair is right to 1e-31. Unless a tie lies about that close, it rounds as the decimal does.
    doubt = high * 1e-29
    nearest = high + (low + doubt)
    return nearest if nearest == high + (low - doubt) else math.nan
