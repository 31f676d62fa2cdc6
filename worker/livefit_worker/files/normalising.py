"""From a table's text to the standard spellings of its numbers and dates."""

from collections.abc import Iterator

import polars as pl

from livefit_worker.columns.batch import Batch
from livefit_worker.files.conventions import PATIENCE_ROWS, Convention
from livefit_worker.files.spelling import DATES, DECIMALS, Doubt
from livefit_worker.settings.fields import Fields
from livefit_worker.settings.files import FileSettings

SAMPLE_ROWS = 100
_LOCAL_DATE = r"^\s*\d\d?[-/.].+[-/.]"


def with_standard_dates(
    batches: Iterator[Batch], settings: FileSettings, fields: Fields
) -> Iterator[Batch]:
    def is_local(field: str, cells: pl.Series) -> bool:
        return field in fields.times and bool(cells.str.contains(_LOCAL_DATE).any())

    return Convention(DATES, settings.date_order).standardised(batches, is_local)


class Normaliser:
    """Respells a table's numbers and dates, once it has shown its conventions."""

    def __init__(self, settings: FileSettings, separator: str, fields: Fields) -> None:
        self._settings, self._fields = settings, fields
        # Semicolons are what spreadsheets use where the comma is decimal.
        usual = None if separator == ";" else "point"
        # A live logger's 1.234 should not wait for rows that may be slow to come.
        patience = PATIENCE_ROWS * (separator != "," or settings.file.is_file())
        self._decimals = Convention(DECIMALS, settings.decimal, usual, patience)

    def plain_mark(self, field: str) -> str | None:
        """The decimal mark with which a field's numbers are plain; "" for whole ones only."""
        if self._fields.is_read_as_text(field):
            return None
        return {"point": ".", "comma": ",", None: ""}[self._decimals.certain(field)]

    def tidied(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        batches = map(self._as_floats, self._decimals.standardised(batches, self._is_unusual))
        return with_standard_dates(batches, self._settings, self._fields)

    def _is_unusual(self, field: str, cells: pl.Series) -> bool:
        """A quick test, which spares a clean column the readings."""
        if not self._fields.is_number(field):
            return False
        reading = self._decimals.certain(field)
        if reading == "comma" or cells.filter(_floats(cells).is_null()).str.contains(r"\d").any():
            return True
        return reading != "point" and bool(cells.str.contains(".", literal=True).any())

    def _as_floats(self, batch: Batch) -> Batch:
        for field in self._fields.names:
            if field in batch.columns and not self._fields.is_read_as_text(field):
                floats = _floats(cells := batch.columns[field])
                batch.columns[field] = (
                    floats if floats.null_count() == cells.null_count() else cells
                )
        return batch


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


def _floats(cells: pl.Series) -> pl.Series:
    return cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64, strict=False)
