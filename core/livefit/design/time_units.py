"""What a number in a time field counts.

20270101, 46388 and 2027 are each the first of January 2027 to their authors, and each is also a
number of seconds. A field's first time settles its unit for good, so that a count of seconds that
starts at 0 may later pass through all three.
"""

import contextlib
import copy
import re
import shlex
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Self

import numpy as np

from livefit.errors import LivefitError
from livefit.jit import Floats
from livefit.options import EVERY_FIELD

UNIX, TEXT, DIGITS = "unix", "text", "yyyymmdd"
"""TEXT is the unit of a field whose first time was spelt out. A number there is a Unix time."""
_OPEN = "open"
"""In place of a unit, while all times have been such as 0, which may stand for an unknown one."""

_FINER_FROM = np.array([1e11, 1e14, 1e17])
"""From these sizes on, a Unix time counts ms, µs and ns. Each is 1973 in the finer unit."""
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_UNIX_UNITS = np.array(list(_PER_SECOND.values()))
_DAY_S = 86_400
_SPREADSHEET_DAY_OF_1970 = 25_569
_PLACEHOLDER = r"-.*|0|9{8,}|(19|20)\d{4}00"
_OTHER_ORDERS = {6: ["%y%m%d"], 7: ["%Y%j", "%d%m%Y", "%m%d%Y"], 8: ["%d%m%Y", "%m%d%Y"]}
"""Of dates in so many digits, which livefit does not read."""
_FEWEST_DAYS, _MOST_DAYS = 10_000, 80_000


class TimeUnits:
    """The unit of each time field: as the user gave it, or else as its first time settled it."""

    def __init__(self, given: Mapping[str, str]) -> None:
        self._given, self.settled = given, dict[str, str]()
        self.from_debezium = False
        """Whether the times come in Debezium's events, which count a DATE in days since 1970."""

    def copy(self) -> Self:
        other = copy.copy(self)
        other.settled = dict(self.settled)
        return other

    def adopt(self, stored: Mapping[str, str]) -> None:
        """Carry on with the units of stored models."""
        self.settled = dict(stored) | self.settled

    def of(self, field: str, first: float) -> str | None:
        """None if the unit is open after `first`: the next time, or NaN for a written date."""
        unit = self._given.get(field) or self._given.get(EVERY_FIELD) or self.settled.get(field)
        if unit in (None, _OPEN):
            unit = self._settle(field, first, follows_placeholder=unit == _OPEN)
        self.settled[field] = str(unit)
        return None if unit == _OPEN else unit

    def _settle(self, field: str, first: float, follows_placeholder: bool) -> str:
        if np.isnan(first):
            return TEXT
        if re.fullmatch(_PLACEHOLDER, f"{first:.15g}") and not self.from_debezium:
            return _OPEN
        if follows_placeholder and first % 60 == 0 and first < _MOST_DAYS:
            return UNIX  # as 0, 1800, 3600
        others = [unit for unit, fits in other_readings(np.array([first])).items() if fits[0]]
        if self.from_debezium and abs(first) < _MOST_DAYS:
            if first >= _FEWEST_DAYS:
                return "days"
            others.append("days")
        # Six or ten digits that spell a date are as likely to be seconds.
        if others == [DIGITS] and len(str(int(first))) in (8, 12, 14):
            return DIGITS
        if others:
            ways = (f"--time-unit {shlex.quote(f'{field}={unit}')}" for unit in [*others, "s"])
            raise LivefitError(
                f"{field} has {first:.15g}, which is a time in more than one unit: "
                f"say {' or '.join(ways)}"
            )
        if _is_date_in_another_order(first):
            raise LivefitError(
                f"{field} has {first:.0f}, which may be a date: write it as 2027-01-31, or say "
                f"--time-unit {shlex.quote(f'{field}=unix')}"
            )
        return UNIX


def all_unix(fields: Iterable[str]) -> dict[str, str]:
    """The units of models that were stored without any."""
    return dict.fromkeys(fields, UNIX)


def _is_date_in_another_order(count: float) -> bool:
    digits = f"{count:.0f}" if count % 1 == 0 else ""
    if len(digits) == len("yyyymmddhhmmssfff"):
        return not np.isnan(_digits(np.array([float(digits[:12])]))[0])
    for order in _OTHER_ORDERS.get(len(digits), ()):
        with contextlib.suppress(ValueError):
            text = digits.zfill(8) if order.endswith("%Y") else digits
            if (
                1950 <= (day := datetime.strptime(text, order)).year < 2100
                and day.strftime(order) == text
            ):
                return True
    return False


def other_readings(counts: Floats) -> dict[str, np.ndarray]:
    """For each unit besides Unix time, the numbers that would be a likely date in it."""
    is_day, spelt = (counts >= _FEWEST_DAYS) & (counts < _MOST_DAYS), _digits(counts)
    # Unix times of the years 2020 to 2032 have ten digits that start with 16 to 19.
    first_year = np.where((counts >= 1e9) & (counts < 1e10), 1970, 1700)
    return {
        "year": (counts >= 1600) & (counts <= 2200),
        "spreadsheet": is_day,
        "days": is_day,
        DIGITS: (spelt >= _years(first_year)) & (spelt < _years(np.array(2200))),
    }


def in_seconds(counts: Floats, unit: str) -> Floats:
    """Since 1970. A number that is no time in this unit becomes NaN."""
    if unit in _PER_SECOND:
        return counts / _PER_SECOND[unit]
    if unit == "days":
        return counts * _DAY_S
    if unit == "spreadsheet":  # rounded, or 09:00 might fall just short of the hour
        return np.round((counts - _SPREADSHEET_DAY_OF_1970) * _DAY_S)
    if unit == "year":
        return np.where((counts >= 1) & (counts < 10_000), _years(counts.clip(1, 10_000)), np.nan)
    if unit == DIGITS:
        return _digits(counts)
    seconds: Floats = counts / _UNIX_UNITS[np.searchsorted(_FINER_FROM, np.abs(counts), "right")]
    if unit == TEXT and not np.isnan(counts).all():
        seconds[np.any(list(other_readings(counts).values()), axis=0) & (counts < 1e9)] = np.nan
    return seconds


def _years(years: np.ndarray) -> Floats:
    whole = (np.nan_to_num(years).astype(int) - 1970).astype("M8[Y]")
    start, end = (
        year.astype("M8[s]").astype(float) for year in (whole, whole + np.timedelta64(1, "Y"))
    )
    return np.asarray(start + years % 1 * (end - start))


def _digits(counts: Floats) -> Floats:
    """yyyymm, and then as many of the day, hour, minute and second as there are digits for."""
    rest = np.zeros(len(counts), np.int64)
    for size in range(6, 15, 2):
        fits = (counts >= 10 ** (size - 1)) & (counts < 10**size) & (counts == np.floor(counts))
        rest[fits] = counts[fits] * 10 ** (14 - size) + (size == 6) * 10**6
    second, minute, hour, day, month = (rest // 100**place % 100 for place in range(5))
    months = ((rest // 100**5 - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1)
    is_real = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    is_real &= (hour <= 24) & (minute < 60) & (second < 60)
    return np.where(is_real, days.astype(int) * _DAY_S + (hour * 60 + minute) * 60 + second, np.nan)
