"""What counts as a time: text, a date or datetime, or a number in some unit."""

import re
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import polars as pl

from livefit.design.dates import read_dates
from livefit.design.time_units import TEXT, UNIX, TimeUnits, in_seconds
from livefit.design.values import Rejects, label, number, numbers
from livefit.errors import about_cell
from livefit.jit import Floats

_LAST_SECOND = 2.6e11  # just past the year 9999


def seconds(
    field: str,
    column: Any,
    rejects: Rejects,
    wall_clock: bool = False,
    units: TimeUnits | None = None,
) -> Floats:
    """Since 1970. A time without a zone is UTC; with `wall_clock`, any zone is ignored.

    Without `units`, every number is a Unix time.
    """
    if isinstance(column, pl.Series) and column.dtype in (pl.Datetime, pl.Date):
        if units:
            units.of(field, np.nan)
        stamps = column.cast(pl.Datetime("us")) if column.dtype == pl.Date else column
        stamps = stamps.dt.replace_time_zone(None) if wall_clock else stamps
        return np.asarray(stamps.dt.epoch("us").to_numpy() / 1e6)
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        return seconds(field, pl.Series(column.astype("M8[us]")), rejects, wall_clock, units)
    dates, counts = _dates_and_counts(field, column, rejects, wall_clock)
    is_count = ~np.isnan(counts)
    sound = (row for row in np.flatnonzero(is_count | ~np.isnan(dates)) if row not in rejects)
    found = (
        (row, unit) for row in sound if (unit := units.of(field, counts[row]) if units else UNIX)
    )
    first, unit = next(found, (0, UNIX))
    if not is_count.any():
        return dates
    with np.errstate(over="ignore"):
        values = np.where(is_count, in_seconds(counts, unit), dates)
        if first:  # the placeholders before it
            values[:first] = np.fmax(in_seconds(counts[:first], UNIX), dates[:first])
    problem = "is out of range for a time" if unit == UNIX else f"is not a time in the unit {unit}"
    problem = "is a number among dates" if unit == TEXT else problem
    for row in np.flatnonzero(is_count & ~(np.abs(values) <= _LAST_SECOND)).tolist():
        rejects.setdefault(row, about_cell(f"{field} {problem}", counts[row], "see --time-unit"))
        values[row] = np.nan
    return values


def _dates_and_counts(
    field: str, column: Any, rejects: Rejects, wall_clock: bool
) -> tuple[Floats, Floats]:
    """The cells that are dates, as seconds, and those that are numbers. The rest are NaN."""
    dates, counts = np.full((2, len(column)), np.nan)
    is_series, dtype = isinstance(column, pl.Series), getattr(column, "dtype", None)
    if column.dtype.is_numeric() if is_series else getattr(dtype, "kind", "O") in "fiu":
        return dates, numbers(field, column, rejects)
    if not (is_series and dtype == pl.String) and not all(map(_is_iso_or_not_text, column)):
        column = pl.Series([label(field, cell) for cell in column], dtype=pl.String)
    others = np.arange(len(column))
    if isinstance(column, pl.Series) and column.dtype == pl.String:
        counts = column.cast(pl.Float64, strict=False).to_numpy(writable=True)
        is_text = np.isnan(counts) & column.is_not_null().to_numpy()
        if is_text.any():
            dates = read_dates(column, wall_clock).to_numpy() / 1e6
        column = column[others := np.flatnonzero(is_text & np.isnan(dates))]
    for row, cell in zip(others.tolist(), column, strict=True):
        try:
            if (moment := _moment(cell, wall_clock)) is None:
                counts[row] = number(field, cell)
            else:
                dates[row] = moment
        except ValueError:
            problem = f"{field} is not a time such as 2027-01-31T09:00:00Z"
            rejects.setdefault(row, about_cell(problem, cell))
    return dates, counts


def _is_iso_or_not_text(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(re.match(r"\d{4}-\d\d-\d\d([T ]\d\d[^AP]*)?$", cell))


def _moment(value: Any, wall_clock: bool) -> float | None:
    """None for a value that is not written as a date."""
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    if isinstance(value, str) and re.match(r"\s*(\d{4}[-/].{5}|\d{8}T)", value):
        value = datetime.fromisoformat(value.strip().replace("/", "-").replace(" UTC", "Z"))
    if not isinstance(value, date):
        return None
    if value != value:  # pandas' NaT
        return np.nan
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    return (moment.replace(tzinfo=UTC) if wall_clock or not moment.tzinfo else moment).timestamp()


def part(function: str, times: Floats) -> Floats:
    """`hour` from 0, `weekday` from 0 for Monday, or `month` from 1."""
    if function == "hour":
        return times // 3_600 % 24
    days = times // 86_400
    if function == "weekday":
        return (days + 3) % 7
    months = np.nan_to_num(days).astype("M8[D]").astype("M8[M]").astype(int)
    return np.where(np.isnan(days), np.nan, months % 12 + 1)
