"""Numbers and dates whose meaning depends on the country: 1.234,5 and 01/02/2027.

A column's own cells say how it is written or, failing that, the other columns do.
"""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from livefit.errors import LivefitError

STRAY_SHARE = 5
"""Against the usual reading, cells that are fewer than one in this many may be mere slips."""

Reading = Callable[[pl.Series], pl.Series]
"""The cells in the standard spelling; null where this reading does not fit."""


def _number_reading(mark: str, other: str) -> Reading:
    group = rf"[{other} '\u{{2019}}\u{{a0}}\u{{202f}}]"
    shape = rf"^[+\-\u{{2212}}]?([1-9]\d{{0,2}}({group}\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?$"

    def read(cells: pl.Series) -> pl.Series:
        fits = cells.str.contains(shape) & cells.str.contains(r"\d")
        plain = cells.str.replace_all(group, "").str.replace_many([mark, "\u2212"], [".", "-"])
        return plain.set(~fits.fill_null(False), None)

    return read


def _date_reading(day_first: bool) -> Reading:
    day, month = r"(?<day>0?[1-9]|[12]\d|3[01])", r"(?<month>0?[1-9]|1[0-2])"
    # No country puts the month first among dots.
    order = f"{day}[-/.] ?{month}[-/.] ?" if day_first else f"{month}[-/]{day}[-/]"
    shape = rf"^{order}(?<year>\d{{4}}|\d\d)(?<rest>[ ,T].*|)$"

    def read(cells: pl.Series) -> pl.Series:
        parts, year = cells.str.extract_groups(shape).struct.unnest(), pl.col("year").cast(int)
        year += pl.when(year < 69).then(2000).when(year < 100).then(1900).otherwise(0)
        month, day = pl.col("month").str.zfill(2), pl.col("day").str.zfill(2)
        return parts.select(pl.format("{}-{}-{}{}", year, month, day, "rest")).to_series()

    return read


class Doubt(NamedTuple):
    option: str
    readings: dict[str, Reading]


DECIMALS = Doubt(
    "--decimal", {"point": _number_reading(".", ","), "comma": _number_reading(",", ".")}
)
DATES = Doubt(
    "--date-order", {"day-first": _date_reading(True), "month-first": _date_reading(False)}
)


class Convention:
    """What one file has shown so far of its way with one doubt."""

    def __init__(self, doubt: Doubt, given: str | None, usual: str | None = None) -> None:
        """`usual` is assumed, where nothing says otherwise, if it leaves the cells as they are."""
        self._doubt, self._given, self._usual = doubt, given, usual
        self._shown: dict[str, str] = {}
        self._assumed: dict[str, tuple[str, str]] = {}  # the reading, and a cell that needed it

    def of(self, field: str) -> str | None:
        return self._given or self._shown.get(field)

    def standardised(self, columns: dict[str, pl.Series]) -> dict[str, pl.Series]:
        """A cell that its column's reading does not fit stays as it is."""
        readings = {field: self._readings(field, cells) for field, cells in columns.items()}
        for field, found in readings.items():
            if len(found) > 1:
                self._note_evidence(field, columns[field], found)
        return {
            field: self._choose(field, cells, readings[field]).fill_null(cells)
            for field, cells in columns.items()
        }

    def _readings(self, field: str, cells: pl.Series) -> dict[str, pl.Series]:
        names = filter(None, [self.of(field)]) if self.of(field) else self._doubt.readings
        return {name: self._doubt.readings[name](cells.str.strip_chars()) for name in names}

    def _note_evidence(self, field: str, cells: pl.Series, readings: dict[str, pl.Series]) -> None:
        first, second = sorted(readings, key=lambda name: readings[name].null_count())
        if not (lead := readings[second].null_count() - readings[first].null_count()):
            return
        doubtful = cells.filter((readings[first] != readings[second]).fill_null(False))
        if self._usual not in (None, first) and lead * STRAY_SHARE < len(doubtful):
            raise self._in_doubt(field, doubtful[0])
        self._shown[field] = first
        assumed, cell = self._assumed.get(field, (first, ""))
        if assumed != first:
            raise self._in_doubt(field, cell)

    def _choose(self, field: str, cells: pl.Series, readings: dict[str, pl.Series]) -> pl.Series:
        if name := self.of(field):
            return readings[name]
        first, second = readings.values()
        doubtful = (first != second).fill_null(False)
        if not doubtful.any():
            return first.fill_null(second)
        others, usual = set(self._shown.values()), self._usual
        is_usual = usual and (readings[usual] == cells.str.strip_chars()).filter(doubtful).all()
        if len(ways := others | ({usual} if usual and is_usual else set())) == 1:
            [name] = ways
        assumed, cell = self._assumed.get(field, (name, cells.filter(doubtful)[0]))
        if name is None or name != assumed:
            raise self._in_doubt(field, cell)
        self._assumed[field] = name, cell
        return readings[name]

    def _in_doubt(self, field: str, cell: str) -> LivefitError:
        ways = " or ".join(f"{self._doubt.option} {name}" for name in self._doubt.readings)
        return LivefitError(
            f"{field} has {cell.strip()!r}, which can be read in two ways: say {ways}"
        )
