"""A kernel that finds where CSV rows end, so that each keeps its number and its bytes.

On the way it reads the columns that hold nothing but plain numbers, and notes the rows that may be
headers or totals.
"""

import csv
import functools
import itertools
import math
from typing import NamedTuple, Self

import numpy as np

from livefit.jit import Bytes, Floats, Ints, inner_kernel, kernel, unsigned
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.serde.tokens import FAILED, QUOTE, SPACE, ZERO, peek, read_number

CR, LF = b"\r\n"
TEXT, WHOLE = -1, -2
"""In place of a column's decimal mark."""
SUM_WORDS = (
    *("total", "totals", "subtotal", "subtotals", "grandtotal", "sum"),
    *("totaal", "totale", "summe", "gesamt", "gesamtsumme", "gesamtergebnis", "zwischensumme"),
)
MEAN_WORDS = ("average", "avg", "mean")

_BLANK, _HAS_NUMBER, _SAYS_TOTAL = 1, 2, 4
_LOWER_A, _LETTER_BITS, _WORD_BITS = ord("a"), 5, (1 << 55) - 1


def _word_table() -> Ints:
    """A word's code is its last eleven letters, in either case. Each has a place of its own."""
    codes = [
        functools.reduce(
            lambda code, letter: (code << _LETTER_BITS | letter & 31) & _WORD_BITS, word.encode(), 0
        )
        for word in SUM_WORDS + MEAN_WORDS
    ]
    size = next(n for n in itertools.count(len(codes)) if len({c % n for c in codes}) == len(codes))
    table = np.zeros(size, np.int64)
    table[np.remainder(codes, size)] = codes
    return table


_WORDS = _word_table()
_WORD_PLACES = len(_WORDS)


class Rows(NamedTuple):
    """The rows that were found in one block of a CSV."""

    lines: BinaryArray
    widths: Ints
    flags: Ints
    numbers: dict[int, Floats]  # by column
    tail: bytes  # the line end and any blank lines after the last row

    @property
    def has_number(self) -> np.ndarray:
        return np.asarray(self.flags & _HAS_NUMBER != 0)

    @property
    def says_total(self) -> np.ndarray:
        return np.asarray(self.flags & _SAYS_TOTAL != 0)

    def take(self, rows: slice) -> Self:
        numbers = {column: cells[rows] for column, cells in self.numbers.items()}
        return type(self)(self.lines.take(rows), self.widths[rows], self.flags[rows], numbers, b"")


def cells_of(line: bytes, separator: str) -> list[str]:
    """One row's cells, for a look at it. A row that is too long for that is cut short."""
    text = line.decode(errors="replace").removeprefix("\ufeff")[: csv.field_size_limit()]
    return next(csv.reader([" ".join(text.splitlines())], delimiter=separator), [])


def find_rows(data: bytes, separator: str, width: int, marks: dict[int, str]) -> tuple[Rows, bytes]:
    """The whole rows that are not blank, and the rest. `marks` has columns' decimal marks."""
    array, codes = np.frombuffer(data, np.uint8), np.full(width, TEXT)
    for column, mark in marks.items():
        codes[column] = ord(mark) if mark not in ("", separator) else WHOLE
    most = int(np.count_nonzero(array == LF) + np.count_nonzero(array == CR)) + 1
    if most * width > 2 * len(data):  # so many short rows would waste memory on numbers
        codes[:] = TEXT
    places = np.empty((4, most), np.int64)
    numbers = np.empty((width if (codes != TEXT).any() else 0, most))
    count, end = _find(array, ord(separator), codes, places, numbers)
    plain = {column: numbers[column, :count] for column in marks if codes[column] != TEXT}
    starts, lengths, widths, found = places[:, :count]
    tail = data[starts[-1] + lengths[-1] if count else 0 : end]
    return Rows(BinaryArray(data, starts, lengths), widths, found, plain, tail), data[end:]


@kernel
def _find(
    data: Bytes, separator: int, marks: Ints, places: Ints, numbers: Floats
) -> tuple[int, int]:
    """Fill in each row's start, length, width and flags. A column of other cells becomes TEXT."""
    count = start = at = column = found = 0
    blank, size = True, len(data)
    while at < size:
        end, number = at, math.nan
        mark = marks[column] if column < len(marks) else TEXT
        if mark != TEXT:
            end, number = read_number(data, at, size, mark)
        if end == FAILED or math.isnan(number) or not _ends_cell(peek(data, end, size), separator):
            end, of_cell = _skip_cell(data, at, separator)
            if end == size:
                break
            if mark != TEXT and end > at:
                marks[column] = TEXT
            blank, number, found = blank and of_cell == _BLANK, math.nan, found | of_cell
        else:
            blank, found = False, found | _HAS_NUMBER
        if mark != TEXT:
            numbers[unsigned(column), unsigned(count)] = number
        at, column = end + 1, column + 1
        if data[unsigned(end)] != separator:
            if not blank:
                places[0, count], places[1, count], places[2, count] = start, end - start, column
                places[3, count] = found
                for absent in range(column, len(numbers)):
                    numbers[absent, count] = math.nan
                count += 1
            start, column, blank, found = at, 0, True, 0
    return count, start


@inner_kernel
def _ends_cell(byte: int, separator: int) -> bool:
    return byte == separator or byte == LF or byte == CR


@inner_kernel
def _skip_cell(data: Bytes, at: int, separator: int) -> tuple[int, int]:
    """Where it ends, and its flags. A number has a digit before any letter, and no word."""
    blank, quoted, may_open = True, False, True
    found = word = letters = 0
    has_word = False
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
        if unsigned((byte | SPACE) - _LOWER_A) < unsigned(26):
            has_word, letters = has_word or word != 0, letters + 1
            word = (word << _LETTER_BITS | byte & 31) & _WORD_BITS
        elif word:
            found, word = found | _mark_of(word), 0
        elif not letters and unsigned(byte - ZERO) <= unsigned(9):
            found |= _HAS_NUMBER
        at += 1
    found |= _mark_of(word) if word else 0
    return at, _BLANK if blank else found & ~_HAS_NUMBER if has_word else found


@inner_kernel
def _mark_of(word: int) -> int:
    return _SAYS_TOTAL * bool(_WORDS[unsigned(word) % unsigned(_WORD_PLACES)] == word)
