"""Working out from a file's own cells which way it writes its numbers, or its dates.

A cell such as 13/01/2027 fits one reading, and shows it. One such as 01/02/2027 is in doubt. Its
batch is held back until its column has shown its reading or, failing that, the other columns have.
Every decision goes by row numbers, so none depends on where batches fall.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

from livefit.errors import LivefitError
from livefit_worker.columns.batch import Batch
from livefit_worker.files.spelling import Doubt

PATIENCE_ROWS = 1_000
"""A column has this many rows to settle its own doubt before the other columns may."""
MAX_HELD_ROWS = 2_000_000
CERTAIN_CELLS = 20
"""So many cells that show one reading are no slip."""
STRAY_SHARE = 5
"""Cells that are fewer than one in this many may be mere slips."""

Readings = dict[str, pl.Series]


@dataclass
class _Evidence:
    """What one column has shown. A row is infinite until there has been such a cell."""

    shown: str | None = None  # by the first cell that fits only one reading
    assumed: str | None = None  # for cells in doubt that came before it
    shown_row: float = math.inf
    doubt_row: float = math.inf
    changed_row: float = math.inf  # of a cell in doubt that the usual reading would change
    example: str = ""
    agreeing: int = 0
    contrary: int = 0
    doubtful: int = 0

    def note_contrary(self, cells: pl.Series) -> None:
        self.contrary += len(cells)
        self.example = self.example or next(iter(cells), "")


class Convention:
    """Settles one doubt for one file, from its cells."""

    def __init__(
        self,
        doubt: Doubt,
        given: str | None,
        usual: str | None = None,
        patience: int = PATIENCE_ROWS,
    ) -> None:
        """`usual` is assumed, where nothing says otherwise, if it leaves the cells as they are."""
        self._doubt, self._given, self._usual, self._patience = doubt, given, usual, patience
        self._columns: dict[str, _Evidence] = defaultdict(_Evidence)
        self._rows = 0

    def certain(self, field: str) -> str | None:
        """The reading, once no more cells need be counted for it."""
        column = self._columns[field]
        return self._given or (column.shown if column.agreeing >= CERTAIN_CELLS else None)

    def standardised(
        self, batches: Iterator[Batch], is_unusual: Callable[[str, pl.Series], bool]
    ) -> Iterator[Batch]:
        """Respell the text columns that are unusual. A cell that does not fit stays as it is."""
        held: list[tuple[Batch, dict[str, Readings]]] = []
        for batch in batches:
            texts = {f: cells for f, cells in batch.columns.items() if _is_text(cells)}
            held.append(
                (batch, {f: self._read(f, c) for f, c in texts.items() if is_unusual(f, c)})
            )
            self._rows += len(batch)
            if all(self._settle(field, self._rows) for field in self._columns):
                yield from self._released(held)
        for field, column in self._columns.items():
            self._settle(field, math.inf)
            if self._is_contradicted(column):
                raise self._in_doubt(field)
        yield from self._released(held)

    def _read(self, field: str, cells: pl.Series) -> Readings:
        cells, column, ways = cells.str.strip_chars(), self._columns[field], self._doubt.readings
        if name := self.certain(field):
            readings = {name: ways[name](cells)}
            if not self._given:
                [other] = ways.keys() - {name}
                misfits = cells.filter(readings[name].is_null())
                column.note_contrary(misfits.filter(ways[other](misfits).is_not_null()))
            return readings
        readings = {name: read(cells) for name, read in ways.items()}
        self._note_evidence(column, cells, readings)
        return readings

    def _note_evidence(self, column: _Evidence, cells: pl.Series, readings: Readings) -> None:
        first, second = readings.values()
        doubtful = (first != second).arg_true()
        if len(doubtful) and not column.doubtful:
            column.doubt_row, column.example = self._rows + doubtful[0], cells[doubtful[0]]
        column.doubtful += len(doubtful)
        if self._usual and len(
            changed := doubtful.filter((readings[self._usual] != cells)[doubtful])
        ):
            column.changed_row = min(column.changed_row, self._rows + changed[0])
        if len(telling := (first.is_null() != second.is_null()).arg_true()):
            if not column.shown:
                column.shown_row = self._rows + telling[0]
                column.shown = next(
                    n for n, read in readings.items() if read[telling[0]] is not None
                )
            is_misfit = readings[column.shown][telling].is_null()
            column.agreeing += len(telling) - int(is_misfit.sum())
            column.note_contrary(cells[telling].filter(is_misfit))

    def _settle(self, field: str, rows: float) -> bool:
        """Choose a reading for the column's cells in doubt. False if that needs more rows."""
        column = self._columns[field]
        for wait in (self._patience, MAX_HELD_ROWS):
            last_row = column.doubt_row + wait
            if column.assumed or column.shown_row <= last_row:
                break
            if rows <= last_row:
                return False
            column.assumed = self._by_others(column, last_row)
        else:
            if not column.assumed:
                raise self._in_doubt(field)
        is_mixed = column.shown != self._usual and column.contrary >= CERTAIN_CELLS
        if is_mixed or len({column.shown, column.assumed} - {None}) > 1:
            raise self._in_doubt(field)
        return True

    def _by_others(self, column: _Evidence, last_row: float) -> str | None:
        ways = {other.shown for other in self._columns.values() if other.shown_row <= last_row}
        if column.changed_row > last_row:
            ways.add(self._usual)
        return ways.pop() if len(ways := ways - {None}) == 1 else None

    def _is_contradicted(self, column: _Evidence) -> bool:
        """Whether the whole file speaks against the way in which the column was read."""
        if not column.shown:
            return bool(column.assumed) and column.assumed != self._by_others(column, self._rows)
        if column.agreeing >= CERTAIN_CELLS:
            return column.contrary * STRAY_SHARE > self._rows
        if column.shown == self._usual or not column.doubtful:
            return column.contrary > column.agreeing
        is_alone = column.agreeing == 1 and column.changed_row == math.inf
        is_stray = self._usual and (is_alone or column.agreeing * STRAY_SHARE < column.doubtful)
        return bool(is_stray) or column.contrary * STRAY_SHARE > column.agreeing

    def _released(self, held: list[tuple[Batch, dict[str, Readings]]]) -> Iterator[Batch]:
        for batch, columns in held:
            for field, readings in columns.items():
                column = self._columns[field]
                # Until a column has shown a reading or met a doubt, both readings are the same.
                name = self._given or column.shown or column.assumed or next(iter(readings))
                batch.columns[field] = readings[name].fill_null(batch.columns[field])
            yield batch
        held.clear()

    def _in_doubt(self, field: str) -> LivefitError:
        ways = " or ".join(f"{self._doubt.option} {name}" for name in self._doubt.readings)
        column = self._columns[field]
        problem = "which can be read in two ways" if column.doubtful else "unlike its other cells"
        return LivefitError(f"{field} has {column.example!r}, {problem}: say {ways}")


def _is_text(column: object) -> bool:
    return isinstance(column, pl.Series) and column.dtype == pl.String
