import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from statsmodels.regression.rolling import RollingOLS

from livefit import LivefitError, Regression
from livefit.engine import Engine
from livefit.options import Options
from tests.support.answers import D, exact_fit
from tests.support.marks import sampled

YEAR = 365 * 86_400


def coefficients(model):
    return list(model.fit().coefficients.values())


def timed(times, rows=D):
    return pl.DataFrame(rows).with_columns(t=np.array(times, float))


def test_a_window_of_three_rows():
    model, fits = Regression("y ~ x", window=3), []
    for row in D:
        model.learn_one(row)
        fits += coefficients(model)
    assert fits[4:] == approx([2 / 3, 1.5, 13 / 3, 0, 14 / 3, 0], rel=1e-15)


def test_a_half_life_in_time_whatever_the_order():
    rows = [{"x": 0, "y": 0, "t": 0}, {"x": 1, "y": 1, "t": 1}, {"x": 2, "y": 4, "t": 3}]
    for order in itertools.permutations(rows):
        model = Regression("y ~ x", time="t", half_life="1s")
        model.learn_many(pl.DataFrame(order))
        assert coefficients(model) == approx([-0.64, 2.28], rel=1e-14)
        assert model.sums["n"] == 1 + 1 / 4 + 1 / 8


@pytest.mark.parametrize("forgetting", [{"window": "1h"}, {"half_life": "1h"}])
@pytest.mark.parametrize("place", range(5))
def test_one_wild_time_is_reported_and_not_learnt(forgetting, place):
    rows = [row | {"t": i} for i, row in enumerate(D)]
    model, clean = (Regression("y ~ x", time="t", **forgetting) for _ in range(2))
    clean.learn_many(pl.DataFrame(rows))
    model.learn_many(pl.DataFrame([*rows[:place], {"x": 9, "y": 99, "t": YEAR}, *rows[place:]]))
    assert coefficients(model) == coefficients(clean) == approx([2.2, 0.6], rel=1e-3)
    assert (model.fit().n, model.fit().wild_rows) == (5, 1)
    assert "1 row with a wild timestamp" in str(model.fit())


def test_a_real_pause_is_accepted_with_its_first_row():
    model = Regression("y ~ x", time="t", window="1h")
    model.learn_many(timed(range(5)).with_columns(y=pl.lit(99)))
    weekend = timed(np.arange(5) + 2 * 86_400)
    model.learn_many(weekend[:1])
    assert model.fit().n == 1
    model = Regression.from_bytes(model.to_bytes())
    model.learn_many(weekend[1:])
    assert coefficients(model) == approx([2.2, 0.6], rel=1e-15)
    assert (model.fit().n, model.fit().held_rows, model.fit().wild_rows) == (5, 0, 0)


@pytest.mark.parametrize("order", [np.arange(300)[::-1], np.random.default_rng(0).permutation(300)])
def test_a_time_window_takes_rows_in_any_order(order):
    frame = random_stream(np.random.default_rng(0), 340).with_columns(t=np.arange(340) / 20)
    frame = pl.concat([frame[order], frame[300:].with_columns(pl.col("t") * 8 - 90.01)])
    model = Regression("y ~ x + C(k)", time="t", window="40s")
    for piece in frame.iter_slices(37):
        model = Regression.from_bytes(model.to_bytes())
        model.learn_many(piece)
    assert model.fit().coefficients == approx(batch_coefficients(frame, None, "40s", None, 0))


def test_a_row_older_than_the_window_is_counted():
    model = Regression("y ~ x", time="t", window="1h")
    model.learn_many(timed([5000, 5001, 1, 5002, 5003]))
    assert (model.fit().n, model.fit().late_rows) == (4, 1)


def test_a_window_keeps_no_trace_of_huge_rows():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 400))
    x[100], y[130], x[160:165] = 1e60, -1e90, 1e9
    model, fresh = Regression("y ~ x", window=50), Regression("y ~ x")
    predictions = model.predict_learn_many({"x": x, "y": y})["prediction"]
    fresh.learn_many({"x": x[-50:], "y": y[-50:]})
    assert model.fit().terms == fresh.fit().terms
    for row in range(215, 400):
        slope, intercept = np.polyfit(x[row - 50 : row], y[row - 50 : row], 1)
        assert predictions[row] == approx(intercept + slope * x[row], abs=1e-12)


def test_a_window_equals_statsmodels_rolling(shared_data):
    frame = pd.read_csv(shared_data / "real/hour.csv")
    x = frame[["temp", "hum", "windspeed", "hr"]].assign(one=1.0)
    rolling = RollingOLS(frame.cnt, x, window=500).fit(params_only=True, reset=100).params
    model = Regression("cnt ~ temp + hum + windspeed + hr", window=500)
    predictions = model.predict_learn_many(frame)["prediction"]
    expected = (rolling.shift() * x).sum(axis=1)
    np.testing.assert_allclose(predictions[500:], expected[500:], atol=1e-8 * frame.cnt.std())


def test_the_reference_level_can_leave():
    levels = ["a"] * 5 + ["b", "c"] * 400
    frame = {"k": levels, "y": [{"a": 1, "b": 10, "c": 100}[k] for k in levels]}
    for options in ({"window": 10}, {"half_life": 3}):
        model = Regression("y ~ C(k)", **options)
        predictions = model.predict_learn_many(frame)[7:]
        assert (predictions["status"] == "ok").all()
        assert predictions["prediction"].to_list() == approx(frame["y"][7:], rel=1e-9)
        assert model.fit().coefficients["C(k)[T.c]"] == approx(90)


@pytest.mark.parametrize("stuck_at", [0.0, 0.1, 1.7e9])
@pytest.mark.slow
def test_a_feature_stuck_for_a_million_rows(stuck_at):
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, 1_002_000))
    a[1000:-1000] = 0
    frame = {"a": stuck_at + a, "b": b, "y": 3 * a + 2 * b + 0.1 * noise}
    model = Regression("y ~ a + b", half_life=100)
    predictions = model.predict_learn_many(frame)
    errors = np.abs(predictions["prediction"].to_numpy() - frame["y"])
    assert errors[100:-1000].max() < 0.7
    assert errors[-1000:].max() < 15
    assert errors[-900:].max() < 0.7
    assert predictions["upper"][100:-1000].is_finite().all(ignore_nulls=False)
    assert coefficients(model)[1:] == approx([3, 2], abs=0.03)


@pytest.mark.parametrize(
    "options", [{"half_life": 15}, {"window": 30}, {"half_life": 9, "window": 20}]
)
def test_intervals_cover_as_they_claim(options):
    keys, rows = 2_000, 150
    x, noise = np.random.default_rng(0).normal(size=(2, keys * rows))
    engine = Engine(Options(formula="y ~ x", **options))
    names = [str(key) for key in range(keys)]
    engine.step({"x": x, "y": 1 + 2 * x + noise}, keys * rows, {}, pl.Series(names * rows))
    fits = engine.fits(names)
    assert np.mean([fit.scores.recent.coverage for fit in fits]) == approx(0.95, abs=0.007)
    assert np.mean([fit.terms[1].lower < 2 < fit.terms[1].upper for fit in fits]) == approx(
        0.95, abs=0.02
    )


def test_models_that_decay_in_time_add_and_those_that_count_rows_do_not():
    frame = timed([0, 30, 45, 70, 80])
    parts = [Regression("y ~ x", time="t", half_life="10s") for _ in range(3)]
    for model, rows in zip(parts, (frame, frame[:2], frame[2:]), strict=True):
        model.learn_many(rows)
    merged = parts[1] + parts[2]
    for model in (parts[0], merged):
        model.learn_one({"x": 7, "y": 1, "t": 90})
    assert coefficients(merged) == approx(coefficients(parts[0]), rel=1e-13)
    with pytest.raises(LivefitError, match="a half-life counted in rows"):
        Regression("y ~ x", half_life=5) + Regression("y ~ x", half_life=5)


def random_stream(random, rows=120):
    """Times jitter out of order, and a level arrives late."""
    levels = random.choice(list("pq"), rows)
    levels[random.integers(40, rows, 12)] = "a"
    x, y = random.normal(size=(2, rows))
    y[random.random(rows) < 0.1] = np.nan
    t = 1.7e9 + np.arange(rows) + random.uniform(-3, 3, rows)
    return pl.DataFrame(
        {"x": 1e5 + x, "k": levels, "w": random.uniform(0.1, 9, rows), "t": t, "y": y}
    )


def batch_coefficients(frame, half_life, window, weight, ridge):
    """By name, from exact fractions."""
    frame = frame.drop_nans("y")
    ages = {int: np.arange(len(frame))[::-1], str: frame["t"].max() - frame["t"].to_numpy()}
    weights = frame["w"].to_numpy() if weight else np.ones(len(frame))
    if half_life:
        weights = weights * 0.5 ** (ages[type(half_life)] / 7)
    kept = ages[type(window)] < 40 if window else np.ones(len(frame), bool)
    frame = frame.filter(kept)
    levels = sorted(set(frame["k"]))[1:]
    rows = [[1, x, *(k == level for level in levels)] for x, k in frame.select("x", "k").rows()]
    penalties = np.eye(len(rows[0]), dtype=int)[1:].tolist()
    solved = exact_fit(
        rows + penalties,
        [*frame["y"], *[0] * len(penalties)],
        [*weights[kept], *[ridge] * len(penalties)],
    )
    return dict(zip(["Intercept", "x", *(f"C(k)[T.{k}]" for k in levels)], solved, strict=True))


COMBINATIONS = list(itertools.product([None, 7, "7s"], [None, 40, "40s"], [None, "w"], [0, 2]))


@pytest.mark.parametrize(("half_life", "window", "weight", "ridge"), COMBINATIONS)
def test_every_combination_equals_exact_fractions(half_life, window, weight, ridge):
    options = {"half_life": half_life, "window": window, "weight": weight, "ridge": ridge}
    frame = random_stream(np.random.default_rng(COMBINATIONS.index(tuple(options.values()))))
    model = Regression("y ~ x + C(k)", time="t", **options)
    predictions = model.predict_learn_many(frame)
    assert model.fit().coefficients == approx(batch_coefficients(frame, **options), rel=1e-12)

    checked = predictions.with_row_index().filter(status="ok")[5::7]
    assert len(checked) > 12
    for row, prediction in checked.select("index", "prediction").rows():
        b = batch_coefficients(frame[:row], **options)
        expected = (
            b["Intercept"] + b["x"] * frame["x"][row] + b.get(f"C(k)[T.{frame['k'][row]}]", 0)
        )
        assert prediction == approx(expected, abs=1e-9)


@pytest.mark.parametrize(("half_life", "window", "weight", "ridge"), sampled(COMBINATIONS, 5))
def test_batch_sizes_and_restoring_change_no_bit(half_life, window, weight, ridge):
    options = {"half_life": half_life, "window": window, "weight": weight, "ridge": ridge}
    random = np.random.default_rng(COMBINATIONS.index(tuple(options.values())))
    jumps = np.where(np.arange(200) == 50, YEAR, 0) + np.where(np.arange(200) > 150, 9000, 0)
    frame = random_stream(random, 200).with_columns(pl.col("t") + jumps)
    whole, resumed = (Regression("y ~ x*C(k) + lag(y, 2)", time="t", **options) for _ in range(2))
    expected, predictions = whole.predict_learn_many(frame), []
    for start, end in itertools.pairwise([0, *sorted(random.integers(200, size=30).tolist()), 200]):
        predictions.append(resumed.predict_learn_many(frame[start:end]))
        resumed = Regression.from_bytes(resumed.to_bytes())
    assert pl.concat(predictions).rows() == expected.rows()
    assert resumed.fit() == whole.fit()


@pytest.mark.parametrize(("half_life", "window"), [("7s", None), (None, "40s"), ("7s", "40s")])
def test_forgetting_by_time_across_partitions(half_life, window):
    frame = random_stream(np.random.default_rng(1))
    engine = Engine(Options(formula="y ~ x + C(k)", time="t", half_life=half_life, window=window))
    for partition in (2, 0, 1):
        part = frame[partition::3]
        engine.step(part, len(part), {}, partition=partition)
    expected = batch_coefficients(frame, half_life, window, None, 0)
    assert engine.fits([None])[0].coefficients == approx(expected, rel=1e-12)
