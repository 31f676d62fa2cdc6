"""Finding where one table of a CSV ends and another starts.

A header that only comes again, as after `cat` or on each page of a report, is the same table.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from livefit.design.values import Rejects, number
from livefit.errors import LivefitError, about_cell
from livefit_worker.files.csv_scan import Rows, cells_of
from livefit_worker.files.header import Header, plain_name
from livefit_worker.settings.fields import Fields

ALL = "all"


class Section(NamedTuple):
    """Consecutive rows under one header."""

    rows: Rows
    names: list[str]
    rejects: Rejects


class _Line(NamedTuple):
    text: bytes
    follows_blank_line: bool


class _Start(NamedTuple):
    """A row that heads another table, if a row of numbers follows it."""

    line: str
    names: list[str] | None  # None if it lacks the fields
    width: int


class Tables:
    """Picks out the rows of the chosen table: a number, ALL, or None for the only one."""

    def __init__(self, header: Header, fields: Fields, choice: str | None) -> None:
        self._separator, self._names, self._choice = header.separator, header.names, choice
        self._fields = set(map(plain_name, fields.names))
        self._numbers = {
            plain_name(name) for name in fields.names if not fields.is_read_as_text(name)
        }
        self._titles = {tuple(filter(None, self._cells(line))) for line in header.above}
        self._number = 1
        self._start: _Start | None = None
        self._last, self._blank_lines = _Line(b"", False), b""  # so far, and what has followed it
        self._was_unusual = self._is_apart = False
        """Whether there has been a blank line or a title since the last row of numbers."""

    def sections(self, blocks: Iterator[Rows]) -> Iterator[Section]:
        for rows in blocks:
            yield from (section for section in self._cut(rows) if len(section.rows.widths))
            if self._choice not in (None, ALL) and self._number > int(self._choice or 0):
                return
        if self._choice not in (None, ALL) and self._number < int(self._choice or 0):
            raise LivefitError(f"--table {self._choice}: only {self._number} have the fields")

    def _cut(self, rows: Rows) -> Iterator[Section]:
        first, done, rejects = 0, 0, Rejects()
        for index in [*self._unusual(rows), count := len(rows.widths)]:
            if (data := self._first_data(rows, done, index)) is not None:
                yield from self._chosen(rows, first, data, rejects)
                first, rejects = data, {}
                self._enter_table()
            self._is_apart &= index == done
            if (done := index + 1) > count:
                break
            line, previous = self._line(rows, index), self._line(rows, index - 1)
            cells, text = self._cells(line.text), line.text.decode(errors="replace")
            is_apart = self._is_apart = (
                self._is_apart or line.follows_blank_line or self._is_title(previous)
            )
            if self._fields <= set(map(plain_name, cells)):
                yield from self._chosen(rows, first, index, rejects)
                first, rejects, self._is_apart = done, {}, False
                if not self._has_same_names(cells) or self._is_title(previous):
                    self._start = _Start(text, cells, len(cells))
            elif not previous.text and self._has_words_for_numbers(cells):
                rejects[index] = about_cell("a row of words under the header, such as units", text)
            elif self._is_another_header(cells, is_apart, self._is_title(previous)):
                rejects[index] = about_cell("a row that looks like another header", text)
                self._start = self._start or _Start(text, None, len(cells))
            elif rows.has_number[index] and len(cells) == len(self._names):
                self._is_apart = False
        yield from self._chosen(rows, first, count, rejects)
        if count:
            self._last, self._blank_lines = self._line(rows, count - 1), b""
        self._blank_lines = (self._blank_lines + rows.tail)[-100:]

    def _unusual(self, rows: Rows) -> list[int]:
        """The rows that may be titles or headers, and those just below them."""
        unusual = ~rows.has_number | (rows.widths != len(self._names))
        if names := [name.strip().encode() for name in self._names if name.strip()[:1].isdigit()]:
            has_names = (all(name in row for name in names) for row in rows.lines.to_list())
            unusual |= np.fromiter(has_names, bool)
        shifted = np.append(self._was_unusual, unusual)
        self._was_unusual = bool(shifted[-1])
        return list(np.flatnonzero(unusual | shifted[:-1]).tolist())

    def _first_data(self, rows: Rows, start: int, end: int) -> int | None:
        """The row that confirms another table, among those from `start` up to and with `end`."""
        if not self._start:
            return None
        some = slice(start, end + 1)
        found = np.flatnonzero(rows.has_number[some] & (rows.widths[some] == self._start.width))
        return start + int(found[0]) if len(found) else None

    def _enter_table(self) -> None:
        assert self._start
        (line, names, _), self._start = self._start, None
        if self._choice is None or (self._choice == ALL and not names):
            fix = "say --table 1, --table 2 or --table all"
            fix = fix if names else "say --table 1, or remove that line if the table goes on"
            raise LivefitError(about_cell("a second table starts", line, fix))
        # A table without the fields has no number, but it ends the chosen one.
        self._number += bool(names) or self._choice == str(self._number)
        self._names = names or self._names

    def _chosen(self, rows: Rows, start: int, end: int, rejects: Rejects) -> Iterator[Section]:
        if self._choice in (None, ALL, str(self._number)):
            shifted = {index - start: reason for index, reason in rejects.items()}
            yield Section(rows.take(slice(start, end)), self._names, shifted)

    def _has_same_names(self, cells: list[str]) -> bool:
        return list(map(plain_name, cells)) == list(map(plain_name, self._names))

    def _is_title(self, line: _Line) -> bool:
        """Whether it is no row of the table, nor a line of the title that the file starts with."""
        filled = tuple(filter(None, cells := self._cells(line.text)))
        if not filled or filled in self._titles or len(self._names) == 1:
            return False
        if len(filled) == 1 and _is_word(filled[0]):
            return True
        is_partial = len(filled) < len(self._names) or all(map(_is_word, filled))
        return line.follows_blank_line and is_partial and not self._has_same_names(cells)

    def _has_words_for_numbers(self, cells: list[str]) -> bool:
        pairs = zip(self._names, cells, strict=False)
        own = [cell for name, cell in pairs if plain_name(name) in self._numbers]
        has_letter = any(letter.isalpha() for cell in own for letter in cell)
        return has_letter and len(cells) > 1 and all(map(_is_word, own))

    def _is_another_header(self, cells: list[str], is_apart: bool, has_title: bool) -> bool:
        """Only one as wide as the table matters, since rows of another width are rejects."""
        if len(cells) != len(self._names):
            return False
        if has_title and len(cells) > 2 and all(re.fullmatch(r"(19|20)\d\d", c) for c in cells[1:]):
            return bool((np.diff(list(map(int, cells[1:]))) == 1).all())
        shared = {*map(plain_name, cells)} & {*map(plain_name, self._names)} - {""}
        return self._has_words_for_numbers(cells) and (is_apart or bool(shared))

    def _line(self, rows: Rows, index: int) -> _Line:
        if index < 0:
            return self._last
        data, starts, lengths = rows.lines
        between = data[starts[index - 1] + lengths[index - 1] if index else 0 : starts[index]]
        line_ends = ((b"" if index else self._blank_lines) + between).splitlines()
        return _Line(rows.lines.item(index) or b"", len(line_ends) > 1)

    def _cells(self, line: bytes) -> list[str]:
        return [cell.strip() for cell in cells_of(line, self._separator)]


def _is_word(cell: str) -> bool:
    """Whether it is neither a number, in any spelling, nor a missing one."""
    with contextlib.suppress(LivefitError):
        number("", cell)
        return False
    return not re.fullmatch(r"\W*\d[\W\d]*\w{0,4}", cell)
