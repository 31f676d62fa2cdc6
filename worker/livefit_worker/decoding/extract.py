"""A kernel that picks the wanted fields out of plain JSON objects, making no Python object.

It never finds fault. Whatever it is not sure of, it leaves to the `json` module.
"""

import math
from typing import NamedTuple

import numpy as np

from livefit.jit import Bytes, Floats, Ints, inner_kernel, kernel
from livefit_worker import spans
from livefit_worker.decoding import tokens
from livefit_worker.decoding.tokens import FAILED, QUOTE, peek, skip_space

OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY, COMMA, COLON = b"{}[],:"
_MAX_DEPTH = 60
_UNWANTED = -1


class Wanted(NamedTuple):
    names: Bytes  # end to end
    ends: Ints  # of each name, after a leading 0
    as_text: np.ndarray  # or else as a number


class Cells(NamedTuple):
    """Each of shape (fields, messages). A text cell is a span of the messages' bytes."""

    numbers: Floats
    starts: Ints
    lengths: Ints


@kernel
def extract(data: Bytes, starts: Ints, lengths: Ints, wanted: Wanted, cells: Cells) -> np.ndarray:
    """Fill in the cells that the messages have. Returns which messages were plain."""
    plain = np.empty(len(starts), np.bool_)
    for i in range(len(starts)):
        plain[i] = _read_message(data, starts[i], starts[i] + lengths[i], wanted, cells, i)
    return plain


@inner_kernel
def _read_message(data: Bytes, at: int, end: int, wanted: Wanted, cells: Cells, i: int) -> bool:
    at = skip_space(data, at, end)
    if peek(data, at, end) != OPEN_OBJECT:
        return False
    depth = objects = likely = 0  # `objects` has a bit for each open bracket: 1 for an object
    field = _UNWANTED
    while True:
        byte = peek(data, at, end)
        just_opened = byte == OPEN_OBJECT or byte == OPEN_ARRAY
        if not just_opened:
            at = _read_value(data, at, end, field, wanted, cells, i)
        elif field == _UNWANTED and depth < _MAX_DEPTH:
            at, depth, objects = at + 1, depth + 1, objects << 1 | (byte == OPEN_OBJECT)
        else:
            return False
        if at == FAILED:
            return False

        at = skip_space(data, at, end)
        while peek(data, at, end) == (CLOSE_OBJECT if objects & 1 else CLOSE_ARRAY):
            at, depth, objects = skip_space(data, at + 1, end), depth - 1, objects >> 1
            if depth == 0:
                return at == end
            just_opened = False
        if not just_opened:
            if peek(data, at, end) != COMMA:
                return False
            at = skip_space(data, at + 1, end)

        field = _UNWANTED
        if objects & 1:
            if peek(data, at, end) != QUOTE:
                return False
            after, escaped = tokens.read_string(data, at, end)
            if after == FAILED or escaped:
                return False
            if depth == 1:
                field = _find(data, at + 1, after - 1, wanted, likely)
                likely = likely if field == _UNWANTED else field + 1
            at = skip_space(data, after, end)
            if peek(data, at, end) != COLON:
                return False
            at = skip_space(data, at + 1, end)


@inner_kernel
def _find(data: Bytes, at: int, end: int, wanted: Wanted, likely: int) -> int:
    """Fields tend to come in the formula's order, so the search starts after the last one found."""
    count = len(wanted.as_text)
    for step in range(likely, likely + count):
        field = step if step < count else step - count
        start, stop = wanted.ends[field], wanted.ends[field + 1]
        if (
            stop - start == end - at
            and tokens.read_word(data, at, end, wanted.names[start:stop]) > 0
        ):
            return field
    return _UNWANTED


@inner_kernel
def _read_value(
    data: Bytes, at: int, end: int, field: int, wanted: Wanted, cells: Cells, i: int
) -> int:
    """Read a string, number, boolean or null, and keep it if it is wanted."""
    byte, number, sure, quotes = peek(data, at, end), math.nan, True, 0
    if byte == QUOTE:
        (after, escaped), quotes = tokens.read_string(data, at, end), 1
        sure = not escaped
    elif byte == tokens.NULL[0]:
        after = tokens.read_word(data, at, end, tokens.NULL)
    elif byte == tokens.TRUE[0]:
        after, number = tokens.read_word(data, at, end, tokens.TRUE), 1.0
    elif byte == tokens.FALSE[0]:
        after, number = tokens.read_word(data, at, end, tokens.FALSE), 0.0
    else:
        after, number = tokens.read_number(data, at, end)
    if field == _UNWANTED or after == FAILED:
        return after

    is_null = byte == tokens.NULL[0]
    if wanted.as_text[field]:
        cells.starts[field, i] = at + quotes
        cells.lengths[field, i] = spans.NULL if is_null else after - at - 2 * quotes
        return after if sure else FAILED
    if quotes:
        stop, number = tokens.read_number(data, at + 1, after - 1)
        sure = stop == after - 1
    cells.numbers[field, i] = number
    return after if sure and (is_null or not math.isnan(number)) else FAILED
