"""Finding where one table of a CSV ends and another starts.

A header that only comes again, as after `cat` or on each page of a report, is the same table.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from livefit.errors import LivefitError, about_cell
from livefit.terms.values import Faults, number
from livefit_worker.files.header import Header, plain_name
from livefit_worker.files.rows import Rows, cells_of

ALL = "all"


class Section(NamedTuple):
    """Consecutive rows under one header."""

    rows: Rows
    names: list[str]
    faults: Faults


class _Start(NamedTuple):
    """A row that heads another table, if a row of numbers follows it."""

    line: str
    names: list[str] | None  # None if it lacks the fields
    width: int


class Tables:
    """Picks out the rows of the chosen table: a number, ALL, or None for the only one."""

    def __init__(self, header: Header, fields: list[str], choice: str | None) -> None:
        self._separator, self._names, self._choice = header.separator, header.names, choice
        self._fields = {plain_name(name) for name in fields or header.names} - {""}
        self._titles = {tuple(filter(None, self._cells(line))) for line in header.above}
        self._number = 1
        self._start: _Start | None = None
        self._previous, self._blank_lines = b"", b"\n"  # the last row so far, and what followed it
        self._is_apart = False
        """Whether there has been a blank line since the last row of numbers."""

    def sections(self, blocks: Iterator[Rows]) -> Iterator[Section]:
        for rows in blocks:
            yield from (section for section in self._cut(rows) if len(section.rows.widths))
            if self._choice not in (None, ALL) and self._number > int(self._choice or 0):
                return
        if self._choice not in (None, ALL) and self._number < int(self._choice or 0):
            raise LivefitError(f"--table {self._choice}: only {self._number} have the fields")

    def _cut(self, rows: Rows) -> Iterator[Section]:
        first, done, faults = 0, 0, Faults()
        for index in [*self._unusual(rows), count := len(rows.widths)]:
            if (data := self._first_data(rows, done, index)) is not None:
                yield from self._chosen(rows, first, data, faults)
                first, faults = data, {}
                self._enter_table()
            self._is_apart &= index == done
            if (done := index + 1) > count:
                break
            cells = self._cells(line := rows.spans.item(index) or b"")
            previous = rows.spans.item(index - 1) if index else self._previous
            self._is_apart |= self._follows_blank_line(rows, index)
            if self._fields <= set(map(plain_name, cells)):
                yield from self._chosen(rows, first, index, faults)
                first, faults = done, {}
                if not self._is_repeat(cells, previous or b""):
                    self._start = _Start(line.decode(errors="replace"), cells, len(cells))
            elif _are_words(cells):
                text = line.decode(errors="replace")
                if not previous:
                    faults[index] = about_cell(
                        "a row of words under the header, such as units", text
                    )
                elif len(cells) == len(self._names) and self._looks_like_a_header(cells):
                    self._start = self._start or _Start(text, None, len(cells))
        yield from self._chosen(rows, first, count, faults)
        if count:
            self._previous, self._blank_lines = rows.spans.item(count - 1) or b"", b""
        self._blank_lines = (self._blank_lines + rows.tail)[-100:]

    def _unusual(self, rows: Rows) -> list[int]:
        """The rows that may be titles or headers."""
        unusual = ~rows.has_number | (rows.widths != len(self._names))
        if names := [name.strip().encode() for name in self._names if name.strip()[:1].isdigit()]:
            has_names = (all(name in row for name in names) for row in rows.spans.to_list())
            unusual |= np.fromiter(has_names, bool)
        return list(np.flatnonzero(unusual).tolist())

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
        if self._choice is None:
            ways = "--table 1, --table 2" if names else "--table 1"
            raise LivefitError(
                about_cell("a second table starts", line, f"say {ways} or --table all")
            )
        # A table without the fields has no number, but it ends the chosen one.
        self._number += bool(names) or self._choice == str(self._number)
        self._names = names or self._names

    def _chosen(self, rows: Rows, start: int, end: int, faults: Faults) -> Iterator[Section]:
        if self._choice in (None, ALL, str(self._number)):
            shifted = {index - start: reason for index, reason in faults.items()}
            yield Section(rows.take(slice(start, end)), self._names, shifted)

    def _is_repeat(self, cells: list[str], previous: bytes) -> bool:
        filled = tuple(filter(None, self._cells(previous)))
        is_title = len(filled) == 1 < len(cells) and filled not in self._titles
        is_same = list(map(plain_name, cells)) == list(map(plain_name, self._names))
        return is_same and not is_title and not (self._is_apart and _are_words(list(filled)))

    def _looks_like_a_header(self, cells: list[str]) -> bool:
        shared = {*map(plain_name, cells)} & {*map(plain_name, self._names)} - {""}
        return self._is_apart or bool(shared)

    def _follows_blank_line(self, rows: Rows, index: int) -> bool:
        data, starts, lengths = rows.spans
        between = data[starts[index - 1] + lengths[index - 1] if index else 0 : starts[index]]
        return len(((b"" if index else self._blank_lines) + between).splitlines()) > 1

    def _cells(self, line: bytes) -> list[str]:
        return [cell.strip() for cell in cells_of(line, self._separator)]


def _are_words(cells: list[str]) -> bool:
    """Whether there are several, and none is a number or stands for one."""
    filled = [cell for cell in cells if cell]
    for cell in filled:
        with contextlib.suppress(LivefitError):
            number("", cell)
            return False
    return len(filled) > 1 and not any(cell.lstrip("$€£(+-")[:1].isdigit() for cell in filled)
