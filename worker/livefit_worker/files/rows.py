"""A kernel that finds where CSV rows end, so that each keeps its number and its bytes.

On the way it reads the columns that hold nothing but plain numbers.
"""

import math
from typing import NamedTuple

import numpy as np

from livefit.jit import Bytes, Floats, Ints, inner_kernel, kernel, unsigned
from livefit_worker.decoding.tokens import FAILED, QUOTE, SPACE, peek, read_number
from livefit_worker.spans import Spans

CR, LF = b"\r\n"
TEXT, WHOLE = -1, -2
"""In place of a column's decimal mark."""


class Rows(NamedTuple):
    spans: Spans
    widths: Ints
    numbers: dict[int, Floats]  # by column


def find_rows(data: bytes, separator: str, width: int, marks: dict[int, str]) -> tuple[Rows, bytes]:
    """The whole rows that are not blank, and the rest. `marks` has columns' decimal marks."""
    array, codes = np.frombuffer(data, np.uint8), np.full(width, TEXT)
    for column, mark in marks.items():
        codes[column] = ord(mark) if mark not in ("", separator) else WHOLE
    most = int(np.count_nonzero(array == LF) + np.count_nonzero(array == CR)) + 1
    if most * width > 2 * len(data):  # so many short rows would waste memory on numbers
        codes[:] = TEXT
    places = np.empty((3, most), np.int64)
    numbers = np.empty((width if (codes != TEXT).any() else 0, most))
    count, end = _find(array, ord(separator), codes, places, numbers)
    plain = {column: numbers[column, :count] for column in marks if codes[column] != TEXT}
    return Rows(Spans(data, *places[:2, :count]), places[2, :count], plain), data[end:]


@kernel
def _find(
    data: Bytes, separator: int, marks: Ints, places: Ints, numbers: Floats
) -> tuple[int, int]:
    """Fill in each row's start, length and width. A column with other than numbers becomes TEXT."""
    count = start = at = column = 0
    blank, size = True, len(data)
    while at < size:
        end, number = at, math.nan
        mark = marks[column] if column < len(marks) else TEXT
        if mark != TEXT:
            end, number = read_number(data, at, size, mark)
        if end == FAILED or math.isnan(number) or not _ends_cell(peek(data, end, size), separator):
            end, is_empty = _skip_cell(data, at, separator)
            if end == size:
                break
            if mark != TEXT and end > at:
                marks[column] = TEXT
            blank, number = blank and is_empty, math.nan
        else:
            blank = False
        if mark != TEXT:
            numbers[unsigned(column), unsigned(count)] = number
        at, column = end + 1, column + 1
        if data[unsigned(end)] != separator:
            if not blank:
                places[0, count], places[1, count], places[2, count] = start, end - start, column
                for absent in range(column, len(numbers)):
                    numbers[absent, count] = math.nan
                count += 1
            start, column, blank = at, 0, True
    return count, start


@inner_kernel
def _ends_cell(byte: int, separator: int) -> bool:
    return byte == separator or byte == LF or byte == CR


@inner_kernel
def _skip_cell(data: Bytes, at: int, separator: int) -> tuple[int, bool]:
    """Where it ends, and whether it is blank."""
    blank, quoted, may_open = True, False, True
    while at < len(data):
        byte = data[unsigned(at)]
        if byte == QUOTE and (quoted or may_open):
            # A quote is special only at the start of a field, or doubled within a quoted one.
            quoted, may_open = not quoted, True
        elif quoted:
            blank = False
        elif _ends_cell(byte, separator):
            break
        else:
            blank, may_open = blank and byte <= SPACE, False
        at += 1
    return at, blank
