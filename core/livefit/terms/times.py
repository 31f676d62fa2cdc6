"""What counts as a time: text, a date or datetime, or a Unix time in any usual unit."""

import functools
import re
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import polars as pl

from livefit.errors import LivefitError
from livefit.jit import Floats
from livefit.terms.dates import read_dates
from livefit.terms.values import Faults, label, number, numbers

_UNIT_STARTS = np.array([1e11, 1e14, 1e17])
"""From these sizes on, a number counts ms, µs and ns. Each is 1973 in the finer unit."""
_PER_SECOND = np.array([1, 1e3, 1e6, 1e9])
_LAST_SECOND = 2.6e11  # just past the year 9999


def seconds(field: str, column: Any, faults: Faults, wall_clock: bool = False) -> Floats:
    """Since 1970. A time without a zone is UTC; with `wall_clock`, any zone is ignored."""
    if isinstance(column, pl.Series) and column.dtype in (pl.Datetime, pl.Date):
        stamps = column.cast(pl.Datetime("us")) if column.dtype == pl.Date else column
        stamps = stamps.dt.replace_time_zone(None) if wall_clock else stamps
        return np.asarray(stamps.dt.epoch("us").to_numpy() / 1e6)
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        return seconds(field, pl.Series(column.astype("M8[us]")), faults, wall_clock)
    spelt = None
    if isinstance(column, list) and not all(map(_is_iso_or_not_text, column)):
        column = pl.Series([label(field, cell) for cell in column], dtype=pl.String)
    is_text = isinstance(column, pl.Series) and column.dtype == pl.String
    if is_text and column.cast(pl.Float64, strict=False).null_count() > column.null_count():
        spelt = read_dates(column, wall_clock)
        column = column.set(spelt.is_not_null(), None)
    values = numbers(field, column, faults, functools.partial(_read, wall_clock=wall_clock))
    values = np.asarray(
        values / _PER_SECOND[np.searchsorted(_UNIT_STARTS, np.abs(values), "right")]
    )
    if spelt is not None:
        values = np.fmax(values, spelt.to_numpy() / 1e6)
    for index in np.flatnonzero(np.abs(values) > _LAST_SECOND).tolist():
        faults.setdefault(index, f"{field} is out of range for a time")
        values[index] = np.nan
    return values


def _is_iso_or_not_text(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(re.match(r"\d{4}-\d\d-\d\d([T ]\d\d[^AP]*)?$", cell))


def _read(field: str, value: Any, wall_clock: bool) -> float:
    try:
        if isinstance(value, np.datetime64):
            value = value.astype("M8[us]").item()
        if isinstance(value, str) and len(value) >= 10 and value.strip()[4:5] in ("-", "/"):
            value = datetime.fromisoformat(value.strip().replace("/", "-").replace(" UTC", "Z"))
        if not isinstance(value, date):
            return number(field, value)
    except ValueError:
        raise LivefitError(f"{field} is not a time such as 2027-01-31T09:00:00Z") from None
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
