"""Keeping a table's rows of totals from being learnt.

Such a row says what it is, and its numbers add up the rows above it or, in a table that starts
with one, the rows below. A row that only says so is data: there is a company called Total.
"""

import itertools
import logging
import re
from collections import Counter, deque
from collections.abc import Iterator

import numpy as np
import polars as pl

from livefit.errors import about_cell
from livefit.jit import Floats
from livefit_worker.columns.batch import Batch
from livefit_worker.files.csv_scan import MEAN_WORDS, SUM_WORDS, cells_of

log = logging.getLogger(__name__)

SAYS_TOTAL = "@says total"
"""The column that marks the rows which have one of the words."""
TOLERANCE = 1e-3
"""A total is often made from figures with more digits than the table shows."""
EARLIER_TOTALS = 100
"""A total adds up the rows since the start, or since one of this many totals before it."""
FIRST_ROWS = 10
"""Among which a total may come first, after rows of units or other rejects."""
ROWS_FOR_A_KEY = 3
"""A label that has been on this many rows of data is a key or a level."""
MAX_WARNINGS = 3
MAX_DATA_LABELS = 200
"""After so many, the words are taken for a part of the data's own text."""

_LABEL = re.compile(rf"(.{{0,80}}[^a-z])?({'|'.join(SUM_WORDS + MEAN_WORDS)})([^a-z].{{0,80}})?")
_BARE = {*SUM_WORDS, "grand total"}
_CERTAIN = re.compile(r"\W*(grand ?total|sub[- ]?totals?|zwischensumme|gesamt(summe|ergebnis))\W*")


class Totals:
    """Rejects the rows of a table that are totals of its other rows."""

    def __init__(self, separator: str, numbers: list[str]) -> None:
        """`numbers` names the columns to add up."""
        self._separator, self._numbers = separator, numbers
        self._previous, self._warned = b"", set[str]()

    def rejected(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """The same batches, with a reject for each row of totals."""
        head = list[Batch]()
        for batch in batches:
            head.append(batch)
            whole = Batch.joined(head)
            sound = (i for i in range(min(len(whole), FIRST_ROWS)) if i not in whole.rejects)
            labels = [self._label(whole, index) for index in itertools.islice(sound, 2)]
            if len(labels) == 2 and labels[0] not in (None, labels[1]):
                head = [Batch.joined([*head, *batches])]
                self._mark(head[0], _RunningSums(len(self._numbers)), upwards=True)
            if len(labels) == 2 or labels == [None] or len(whole) >= FIRST_ROWS:
                break
        sums = _RunningSums(len(self._numbers))
        for batch in itertools.chain(head, batches):
            self._mark(batch, sums)
            del batch.columns[SAYS_TOTAL]
            self._previous = batch.original(len(batch) - 1)
            yield batch

    def _mark(self, batch: Batch, sums: _RunningSums, upwards: bool = False) -> None:
        columns = [_floats(batch.columns[name]) for name in self._numbers]
        said = np.flatnonzero(batch.columns[SAYS_TOTAL]).tolist()
        start, end = 0, len(batch)  # the rows that are still to be added
        for index in reversed(said) if upwards else said:
            cells = batch.original(index).decode(errors="replace").split(self._separator)
            if sums.is_data(cells) or not (label := self._label(batch, index)):
                continue
            sums.add(columns, slice(index + 1, end) if upwards else slice(start, index))
            start, end = (start, index) if upwards else (index + 1, end)
            row = np.array([column[index] for column in columns])
            is_known = index in batch.rejects or self._is_certain(batch, index, label)
            if sums.take(label, row, is_known):
                problem = about_cell("a row of totals", label, "--keep-totals learns such rows")
                batch.rejects.setdefault(index, problem)
            elif not upwards and label not in self._warned and len(self._warned) < MAX_WARNINGS:
                self._warned.add(label)
                log.warning("a row says %r but adds up no others, so it is read as data", label)
        sums.add(columns, slice(start, end))

    def _label(self, batch: Batch, index: int) -> str | None:
        if not batch.columns[SAYS_TOTAL][index]:
            return None
        cells = (cell.strip() for cell in cells_of(batch.original(index), self._separator))
        return next((cell for cell in cells if _LABEL.fullmatch(cell.lower())), None)

    def _is_certain(self, batch: Batch, index: int, label: str) -> bool:
        """No key is called "Subtotal", nor does "Total" stand in a column of dates or numbers."""
        lines = batch.original(index - 1) if index else self._previous, batch.original(index)
        pairs = zip(*(cells_of(line, self._separator) for line in lines), strict=False)
        above = next((cell for cell, own in pairs if own.strip() == label), "")
        is_out_of_place = _is_bare(label) and re.fullmatch(r"\s*\d[-\d\s./:T]*", above)
        return bool(is_out_of_place or _CERTAIN.fullmatch(label.lower()))


class _RunningSums:
    """Each column's sum and count, without the labelled rows that proved to be data, and with."""

    def __init__(self, width: int) -> None:
        self._now = np.zeros((2, 2, width))
        self._earlier: deque[Floats] = deque(maxlen=EARLIER_TOTALS)
        self._data_labels, self._keys = Counter[str](), set[str]()

    def is_data(self, cells: list[str]) -> bool:
        """A quick test, for tables in which the words are common. Quoted cells may be in pieces."""
        cells = [cell.strip('" ') for cell in cells]
        is_text = len(self._data_labels) >= MAX_DATA_LABELS
        return not self._keys.isdisjoint(cells) or (
            is_text and _BARE.isdisjoint(map(str.lower, cells))
        )

    def add(self, columns: list[Floats], rows: slice) -> None:
        for j, column in enumerate(columns):
            cells = column[rows]
            if np.isnan(total := cells.sum()):
                total = (cells := cells[~np.isnan(cells)]).sum()
            self._now[..., j] += total, len(cells)

    def take(self, label: str, row: Floats, is_known: bool) -> bool:
        """Whether a labelled row is a total. If not, it is added as data."""
        if is_known or self._adds_up(label, row):
            self._earlier.append(self._now.copy())
            return True
        self._data_labels[label] += 1
        if self._data_labels[label] == ROWS_FOR_A_KEY:
            self._keys.add(label)
        self._now[1] += np.nan_to_num(row), ~np.isnan(row)
        return False

    def _adds_up(self, label: str, row: Floats) -> bool:
        shown = ~np.isnan(row)
        runs = self._now - np.array([0 * self._now, *self._earlier])
        sums, counts = np.moveaxis(runs[..., shown], 2, 0)
        rows, row = counts.max(axis=-1, initial=0), row[shown]
        words, is_new = re.findall("[a-z]+", label.lower()), not self._data_labels[label]
        if not set(words).isdisjoint(MEAN_WORDS):
            means = sums / np.maximum(counts, 1)
            agree = np.isclose(means, row, 1e-9, 0)
            for digits in range(1, 9):
                agree |= (means.round(digits) == row) & (row % 1 != 0)
            return is_new and bool((agree.all(axis=-1) & (rows > 1)).any())
        agree = np.isclose(sums, row, TOLERANCE, 0)
        is_total = agree.all(axis=-1) & (rows >= (1 if is_new and len(words) <= 3 else 2))
        if is_new:
            # A column such as a price may be averaged. But one of 0s and 1s, or of a few rows, may
            # agree by chance.
            is_telling = agree & ((abs(row) > rows[..., None]) | (row % 1 != 0))
            is_total |= is_telling.any(axis=-1) & (rows >= (2 if _is_bare(label) else 5))
            is_total |= np.isclose(sums, row, 10 * TOLERANCE, 0).all(axis=-1) & (rows >= 3)
        return bool(is_total.any())


def _is_bare(label: str) -> bool:
    return label.lower().strip(":*-= ") in _BARE


def _floats(cells: pl.Series) -> Floats:
    return cells.cast(pl.Float64, strict=False).to_numpy()
