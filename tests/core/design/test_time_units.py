"""Times that are numbers."""

import json
import re
import shlex
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from livefit import LivefitError, Regression
from livefit.design.time_units import TimeUnits
from livefit.design.times import seconds
from livefit.envelope import seal, unseal

X, Y = [1, 2, 3, 4, 5, 6], [1, 2, 3, 40, 50, 60]


def last_three(times, window="3d", **options):
    """Through a save before each row, which must keep the unit."""
    model = Regression("y ~ x", time="t", window=window, **options)
    for t, x, y in zip(times, X, Y, strict=True):
        model = Regression.from_bytes(model.to_bytes())
        model.learn_one({"t": t, "x": x, "y": y})
    return model.fit().equation, model.fit().n


@pytest.mark.parametrize("kind", [int, str, float])
@pytest.mark.parametrize("clock", ["", "0930", "093015"])
def test_digits_that_spell_a_date(kind, clock):
    days = [20270129, 20270130, 20270131, 20270201, 20270202, 20270203]
    assert last_three([kind(f"{day}{clock}") for day in days]) == ("y = 0 + 10 x", 3)


@pytest.mark.parametrize(
    ("first", "step", "unit", "window"),
    [
        (46388, 1, "spreadsheet", "3d"),
        (46388.375, 1 / 24, "spreadsheet", "3h"),
        (20850, 1, "days", "3d"),
        (2022, 1, "year", "1000d"),
        (202701, 1, "yyyymm", "80d"),
        (2027010101, 1, "yyyymm", "3h"),
        (46388, 1, "s", "3s"),
    ],
)
def test_a_number_in_doubt_names_the_option_that_settles_it(first, step, unit, window):
    times = first + step * np.arange(6)
    with pytest.raises(LivefitError, match="more than one unit") as raised:
        last_three(times, window)
    rules = re.findall(r"--time-unit (\S+)", str(raised.value))
    rule = next(shlex.split(rule)[0] for rule in rules if rule.removesuffix("dd") == f"t={unit}")
    assert last_three(times, window, time_unit=rule) == ("y = 0 + 10 x", 3)


@pytest.mark.parametrize("placeholder", [0, -9999, 99999999, 20270100])
def test_a_placeholder_settles_nothing(placeholder):
    assert last_three([placeholder, *range(20270102, 20270107)]) == ("y = 0 + 10 x", 3)


@pytest.mark.parametrize("first", [270101, 1022027, 31012027, 2027001, 20270101093000123])
def test_a_date_in_digits_of_another_order_is_a_doubt(first):
    with pytest.raises(LivefitError, match=r"may be a date.*--time-unit t=unix"):
        last_three([first] * 6)
    assert last_three([first] * 6, time_unit="t=unix")[1] == 6


def test_a_model_that_has_met_no_time_is_stored_without_a_unit():
    model = Regression("y ~ C(weekday(t)) + lag(y)")
    model.learn_one({"t": None, "y": 1})
    model = Regression.from_bytes(model.to_bytes())
    model.learn_many({"t": [20270104, 20270105], "y": [1, 3]})
    assert "C(weekday(t))[T.1]" in model.fit().coefficients


def test_a_model_that_was_stored_without_units_goes_on_in_seconds():
    model = Regression("y ~ x", time="t", window="3s", time_unit="s")
    model.learn_many({"t": [20270101, 20270102], "x": [1, 2], "y": [1, 2]})
    header, _, rest = unseal(model.to_bytes()).partition(b"\n")
    header = json.loads(header)
    del header["time_units"], header["options"]["time_unit"]
    model = Regression.from_bytes(seal(json.dumps(header).encode() + b"\n" + rest))
    model.learn_one({"t": 20270103, "x": 3, "y": 3})
    assert (model.fit().n, model.fit().held_rows) == (3, 0)


def test_a_unit_for_a_field_that_is_no_time():
    with pytest.raises(LivefitError, match="did you mean 'date'"):
        Regression("y ~ x", time="date", time_unit="dat=s")


@pytest.mark.parametrize("start", [[0, 1800], [1, 2027]])
def test_seconds_that_start_small_stay_seconds(start):
    times = [*start, 46388, 20270101, 20270102, 20270103]
    assert last_three(times, "3s") == ("y = 0 + 10 x", 3)


def test_a_day_number_among_dates_is_refused():
    with pytest.raises(LivefitError, match="t is a number among dates: '46389'"):
        last_three(["2027-01-01", *range(46389, 46394)])


def test_a_call_that_fails_or_only_predicts_settles_nothing():
    model = Regression("y ~ x + C(weekday(t))")
    model.predict_one({"t": 5, "x": 1})
    with pytest.raises(LivefitError):
        model.learn_one({"t": 5, "x": "?", "y": 1})
    with pytest.raises(LivefitError):
        model.learn_many({"t": [5, 6], "x": [1, "?"], "y": [1, 1]})
    model.learn_many({"t": [20270104, 20270105], "x": [0, 0], "y": [1, 3]})
    assert model.fit().coefficients["C(weekday(t))[T.1]"] == 2


def test_each_unit_against_the_datetime_module():
    start, random = datetime(1950, 1, 1, tzinfo=UTC), np.random.default_rng(0)
    moments = [start + timedelta(seconds=s) for s in random.integers(5e9, size=300).tolist()]
    day, spreadsheet_start = timedelta(days=1), datetime(1899, 12, 30, tzinfo=UTC)
    for unit, spell in {
        "yyyymmdd": lambda t: int(t.strftime("%Y%m%d%H%M%S")),
        "spreadsheet": lambda t: round((t - spreadsheet_start) / day, 6),
        "ms": lambda t: t.timestamp() * 1000,
    }.items():
        found = seconds("t", np.array(list(map(spell, moments))), {}, units=TimeUnits({"t": unit}))
        assert found.tolist() == [moment.timestamp() for moment in moments]


def test_digits_that_are_no_date_are_rejects():
    seconds("t", np.array([20270101, 20270230, 20271301, 5]), rejects := {}, units=TimeUnits({}))
    assert list(rejects) == [1, 2, 3]
