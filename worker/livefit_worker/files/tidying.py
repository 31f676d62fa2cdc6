"""From a table's text to the standard spellings, and without its row of totals."""

import math
import re
from collections import defaultdict

import numpy as np
import polars as pl

from livefit_worker.batch import Batch
from livefit_worker.fields import Fields
from livefit_worker.files.spelling import DATES, DECIMALS, Convention, Doubt
from livefit_worker.settings.files import FileSettings

SAMPLE_ROWS = 100
LAST_ROWS = 5
"""A row of totals may have notes below it."""
_LOCAL_DATE = r"^\s*\d\d?[-/.].+[-/.]"
_TOTALS = re.compile(
    rb"(?i)(^|[,;|\t\"])\s*(grand )?(totals?|totaal|totale|sum|summe|gesamt)[:\s]*([,;|\t\"]|$)"
)


class Dates:
    def __init__(self, settings: FileSettings, fields: Fields) -> None:
        self._convention, self._fields = Convention(DATES, settings.date_order), fields.times

    def standardise(self, batch: Batch) -> Batch:
        times = {field: batch.columns[field] for field in self._fields if field in batch.columns}
        texts = {field: cells for field, cells in times.items() if cells.dtype == pl.String}
        local = {
            field: cells for field, cells in texts.items() if cells.str.contains(_LOCAL_DATE).any()
        }
        batch.columns |= self._convention.standardised(local)
        return batch


class Tidier:
    def __init__(self, settings: FileSettings, separator: str, fields: Fields) -> None:
        self._fields = fields
        # Semicolons are what spreadsheets use where the comma is decimal.
        self._decimals = Convention(
            DECIMALS, settings.decimal, None if separator == ";" else "point"
        )
        self._dates = Dates(settings, fields)
        self._sums: dict[str, float] = defaultdict(float)

    def plain_mark(self, field: str) -> str | None:
        """The decimal mark with which a field's numbers need no tidying; "" for whole ones only."""
        if self._fields.is_read_as_text(field):
            return None
        return {"point": ".", "comma": ",", None: ""}[self._decimals.of(field)]

    def tidy(self, batch: Batch) -> Batch:
        columns, fields = batch.columns, self._fields
        numbers = {f: _floats(cells) for f, cells in columns.items() if fields.is_number(f)}
        unusual = {f: columns[f] for f in numbers if not self._is_plain(f, columns[f], numbers[f])}
        columns |= (unusual := self._decimals.standardised(unusual))
        numbers |= {field: _floats(cells) for field, cells in unusual.items()}
        for field, floats in numbers.items():
            if floats.null_count() == columns[field].null_count() and field not in fields.marked:
                columns[field] = floats
        self._dates.standardise(batch)
        self._find_totals(batch, numbers)
        return batch

    def _is_plain(self, field: str, cells: pl.Series, floats: pl.Series) -> bool:
        """A quick test, which spares a clean column the readings."""
        if cells.dtype != pl.String:
            return True
        reading = self._decimals.of(field)
        if reading == "comma" or cells.filter(floats.is_null()).str.contains(r"\d").any():
            return False
        return reading == "point" or not cells.str.contains(".", literal=True).any()

    def _find_totals(self, batch: Batch, numbers: dict[str, pl.Series]) -> None:
        """Such a row says so, and one of its cells is the sum of those above."""
        last = range(max(batch.count - LAST_ROWS, 0), batch.count)
        for index in (index for index in last if _TOTALS.search(batch.original(index))):
            for field, floats in numbers.items():
                total = self._sums[field] + _sum(floats[:index])
                if total and math.isclose(floats[index] or 0, total, rel_tol=1e-3):
                    batch.faults[index] = "a row of totals"
        for field, floats in numbers.items():
            self._sums[field] += _sum(floats)


def kinds(columns: dict[str, pl.Series], key: str | None) -> Fields:
    """With no model to say which columns are numbers or times, their first cells do."""

    def is_mostly(doubt: Doubt, name: str) -> bool:
        cells = columns[name].head(SAMPLE_ROWS).drop_nulls().str.strip_chars()
        fitting = max(read(cells).count() for read in doubt.readings.values())
        is_address = cells.str.contains(r"^\d+(\.\d+){3}$").any()
        return name != key and not is_address and 2 * fitting >= cells.str.contains(r"\d").sum()

    names = list(columns)
    times = [name for name in names if is_mostly(DATES, name) and not is_mostly(DECIMALS, name)]
    return Fields(names, [n for n in names if not is_mostly(DECIMALS, n)], times, marked=names)


def _sum(floats: pl.Series) -> float:
    total = float(floats.sum())
    return float(np.nansum(floats.to_numpy())) if math.isnan(total) else total


def _floats(cells: pl.Series) -> pl.Series:
    return cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64, strict=False)
