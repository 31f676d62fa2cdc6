"""Pauses and wrong clocks, on one partition and on several."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from livefit import Regression
from livefit import results as out
from livefit.engine import Engine
from livefit.options import Options
from tests.support.clocks import (
    DAY,
    HOUR,
    START,
    YEAR,
    moving_slope,
    troubled,
    true_fit,
    with_wrong_times,
)
from tests.support.marks import sampled

FORGETTING = [{"window": 600}, {"half_life": 60}, {"window": 600, "half_life": 200}]


def options_of(forgetting):
    return {"time": "t"} | {name: f"{size}s" for name, size in forgetting.items()}


def assert_true_fit(fit, frame, forgetting):
    n, coefficients = true_fit(frame, **forgetting)
    assert (fit.n, list(fit.coefficients.values())) == (n, approx(coefficients, rel=1e-9))


def drive(engine, frame, sent=None):
    """The frame's partitions together, in its order. Returns the steps."""
    parts = []
    for [number], rows in frame.with_row_index().group_by("partition"):
        parts.append(part := engine.read(rows, len(rows), {}, None, number))
        part.times = rows["index"].cast(float).to_numpy()
        part.sent = sent and rows[sent].to_numpy()
    return engine.drive(parts)


def test_the_last_row_after_a_pause_is_learnt():
    days = [*(f"2027-01-0{day}" for day in range(1, 9)), "2027-01-12"]
    model = Regression("y ~ x", time="t", window="7d")
    model.learn_many({"t": days, "x": np.arange(1, 10), "y": [1, 2, 3, 4, 5, 7, 9, 11, 20]})
    assert (model.fit().equation, model.fit().n) == ("y = -19 + 4.1 x", 4)


@pytest.mark.parametrize("forgetting", FORGETTING)
@pytest.mark.parametrize(
    ("rows", "skews"),
    [
        ([1700, 1701], YEAR),
        (slice(1500, 1700), YEAR),
        ([1700, 1701, 1702, 1703], np.array([3, 9, 5, 20]) * YEAR),
        ([1700, 1701, 1702], np.array([1, -50, 1]) * YEAR),
        ([1001], YEAR),  # just after the pause
        ([1000], YEAR),
        ([999], YEAR),
        (slice(40), YEAR),
        (slice(7, 1990, 50), 2 * HOUR),
        (slice(7, 1990, 4), 2 * HOUR),
        (slice(7, 1990, 50), -YEAR),
    ],
)
def test_wrong_clocks_cost_only_their_own_rows(forgetting, rows, skews):
    frame = with_wrong_times(
        moving_slope(np.arange(2000) + DAY * (np.arange(2000) >= 1000)), rows, skews
    )
    model = Regression("y ~ x", **options_of(forgetting))
    learning = model.predict_learn_many(frame)["learning"]
    assert_true_fit(fit := model.fit(), frame, forgetting)
    wrong = int((~frame["is_true"]).sum())
    assert (fit.learnt, fit.wild_rows + fit.late_rows) == (2000 - wrong, wrong)
    assert wrong > 30 or "learnt" not in learning.filter(~frame["is_true"])


@pytest.mark.parametrize("forgetting", FORGETTING)
@pytest.mark.parametrize(
    "skews",
    [
        [DAY, 2 * DAY],
        [DAY, YEAR],
        [HOUR, 2 * HOUR],
        [*[YEAR] * 20, 2 * YEAR],
        YEAR + HOUR * np.arange(30),
    ],
)
def test_a_run_of_different_wrong_times_is_taken_back(forgetting, skews):
    frame = with_wrong_times(
        moving_slope(np.arange(1200)), slice(1000, 1000 + len(skews)), np.array(skews)
    )
    (model := Regression("y ~ x", **options_of(forgetting))).learn_many(frame)
    assert model.fit().wild_rows == len(skews)
    assert_true_fit(model.fit(), frame if "window" in forgetting else frame[1000:], forgetting)


@pytest.mark.parametrize("forgetting", FORGETTING)
@pytest.mark.parametrize(("stragglers", "gap"), [(20, 0), (1, 400)])
def test_stragglers_do_not_cost_the_rows_after_a_long_pause(forgetting, stragglers, gap):
    after = 40 * DAY + np.r_[:500, 500 + gap : 550 + gap]
    frame = moving_slope(np.r_[:1000, after[:500], 980 : 980 + stragglers, after[500:]])
    (model := Regression("y ~ x", **options_of(forgetting))).learn_many(frame)
    assert list(model.fit().coefficients.values()) == approx(true_fit(frame, **forgetting)[1])


def test_one_row_dated_now_does_not_stop_a_backfill():
    frame = moving_slope(np.arange(2000)).with_columns(sent=pl.col("t") + 10 * DAY, partition=0)
    engine = Engine(Options(formula="y ~ x", time="t", window="10m"))
    drive(engine, frame := with_wrong_times(frame, [1700], 10 * DAY), "sent")
    assert_true_fit(engine.fits([None])[0], frame, {"window": 600})


def test_a_window_in_rows_counts_only_those_with_true_times():
    frame = with_wrong_times(moving_slope(np.arange(150)), slice(30), 1000)
    (model := Regression("y ~ x", time="t", window=100, half_life="60s")).learn_many(frame)
    assert_true_fit(model.fit(), frame[-100:], {"half_life": 60})


def test_a_prediction_says_what_became_of_its_row():
    model = Regression("y ~ x", time="t", window="1h", weight="w")
    frame = {
        "t": START + np.array([0, 1, 2, 3, 4, -DAY, DAY, 5, DAY]),
        "x": [1, 2, None, 4, 5, 6, 7, 8, 9],
        "y": [1, 2, 3, None, 5, 6, 7, 8, 9],
        "w": [1, 1, 1, 1, 0, 1, 1, 1, 1],
    }
    assert model.predict_learn_many(frame)["learning"].to_list() == [
        *("learnt", "learnt", "missing_feature", "no_target", "zero_weight"),
        *("too_old", "provisional", "learnt", "wild_time"),
    ]


@pytest.mark.parametrize("forgetting", FORGETTING)
def test_rows_in_order_are_all_learnt_whatever_the_gaps(forgetting):
    frame = moving_slope(np.random.default_rng(0).lognormal(5, 3, 500).cumsum())
    frame = pl.concat([frame, moving_slope(frame["t"][-1] - START + np.arange(9))])
    (model := Regression("y ~ x", **options_of(forgetting))).learn_many(frame)
    assert_true_fit(model.fit(), frame, forgetting)
    assert model.fit().learnt == len(frame)


@pytest.mark.parametrize("forgetting", FORGETTING)
def test_rows_that_come_newest_first_do_not_turn_the_clock_back(forgetting):
    frame = moving_slope(np.arange(3000) + np.random.default_rng(0).uniform(0, 9, 3000))
    (model := Regression("y ~ x", **options_of(forgetting))).learn_many(frame.reverse())
    assert_true_fit(model.fit(), frame, forgetting)


@pytest.mark.parametrize("forgetting", [{"window": HOUR}, {"half_life": 300}])
@pytest.mark.parametrize("seed", sampled(range(40), 5))
def test_every_true_row_is_learnt_on_any_partitions(forgetting, seed):
    random = np.random.default_rng(seed)
    frame = troubled(random, 1500, random.choice([1, 2, 6]))
    options = Options(formula="y ~ x", **options_of(forgetting))
    engine, stored, learnt = Engine(options), {}, 0
    for piece in frame.iter_slices(random.choice([97, 1500])):
        learnt += sum(step.learnt for step in drive(engine, piece))
        for number in piece["partition"].unique():
            for changes in engine.partition(number).changes():
                stored[number] = stored.get(number, {}) | changes
        if random.random() < 0.3:
            engine = Engine(options)
            for number, parts in stored.items():
                engine.partition(number).load({name: data for name, data in parts.items() if data})
    assert_true_fit(engine.fits([None])[0], frame, forgetting)
    assert learnt == frame["is_true"].sum()


@pytest.mark.parametrize("forgetting", FORGETTING)
def test_other_partitions_overrule_one_that_went_wild_and_then_quiet(forgetting):
    frame = with_wrong_times(moving_slope(np.arange(400)), [380, 381], YEAR)
    frame = frame.with_columns(partition=(np.arange(400) <= 381) & (np.arange(400) % 20 < 9))
    engine = Engine(Options(formula="y ~ x", **options_of(forgetting)))
    drive(engine, frame.cast({"partition": int}))
    assert_true_fit(engine.fits([None])[0], frame, forgetting)


@pytest.mark.parametrize("skew", [2 * HOUR, -2 * HOUR])
def test_a_partition_whose_clock_is_always_wrong_is_left_out(skew):
    frame = moving_slope(np.arange(2000)).with_columns(sent="t", partition=np.arange(2000) % 2)
    frame = with_wrong_times(frame, slice(1, None, 2), skew)
    engine = Engine(Options(formula="y ~ x", time="t", window="10m"))
    steps = drive(engine, frame, "sent")
    assert_true_fit(engine.fits([None])[0], frame, {"window": 600})
    assert sum(step.learnt for step in steps) == approx(1000, abs=2)


def test_old_rows_that_are_sent_late_do_not_outvote_the_present():
    times = np.r_[:100, DAY : DAY + 5, 100:400, DAY + 5 : DAY + 9]
    frame = moving_slope(times).with_columns(sent=pl.col("t").cum_max(), partition=0)
    engine = Engine(Options(formula="y ~ x", time="t", window="10m"))
    [step] = drive(engine, frame, "sent")
    assert_true_fit(engine.fits([None])[0], frame, {"window": 600})
    assert (step.results[out.LEARNING, 105:405] == out.TOO_OLD).all()


@pytest.mark.parametrize("options", [{}, {"window": "1h"}, {"half_life": "1h"}])
def test_a_hidden_partition_leaks_nothing(options):
    frame = moving_slope(np.arange(300)).with_columns(partition=np.arange(300) // 200)
    engine, alone = (Engine(Options(formula="y ~ x", time="t", **options)) for _ in range(2))
    drive(engine, frame[200:])
    engine.hide({1})
    ours, theirs = (drive(each, frame[:200])[0].results for each in (engine, alone))
    assert ours[out.PREDICTION] == approx(theirs[out.PREDICTION], nan_ok=True)
    assert engine.hide(set()) == [None]
    assert engine.fits([None])[0].n == 300
