"""Numbers and dates whose meaning depends on the country: 1.234,5 and 01/02/2027."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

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
    """Two ways in which a file's cells could be read."""

    option: str
    readings: dict[str, Reading]


DECIMALS = Doubt(
    "--decimal", {"point": _number_reading(".", ","), "comma": _number_reading(",", ".")}
)
DATES = Doubt(
    "--date-order", {"day-first": _date_reading(True), "month-first": _date_reading(False)}
)
