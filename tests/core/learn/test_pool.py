"""Keys that lean on the fit of all keys."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from benchmarks import pooling
from livefit import LivefitError, Regression
from livefit.engine import Engine
from livefit.options import Options
from tests.support.answers import exact_fit
from tests.support.backlogs import error


def test_it_beats_separate_models_and_one_model():
    one, separate, *pooled = pooling.errors(pooling.simulated(2000), "y ~ x", (1, 3, 10, 30))
    assert max(pooled) < min(one, separate)


def test_it_does_so_on_real_schools():
    one, separate, pooled = pooling.errors(
        pooling.real("mlmRev Chem97"), "score ~ gcsescore", (10,)
    )
    assert pooled < min(one, separate)


@pytest.mark.parametrize("options", [{}, {"window": 2}, {"half_life": 1}])
def test_a_fit_is_least_squares_on_its_own_rows_and_the_pool_s(options):
    # The pool is frozen after each of the first few rows, so it has them all.
    keys, x, y = list("aabbbcab"), [1, 2, 3, 5, 4, 9, 7, 2], [2, 5, 4, 9, 9, 3, 8, 1]
    (model := Regression("y ~ x", key="k", pool=2, **options)).learn_many(
        {"k": keys, "x": x, "y": y}
    )
    ages = np.array([keys[i + 1 :].count(key) for i, key in enumerate(keys)])
    weights = 0.5 ** (ages / options.get("half_life", np.inf)) * (ages < options.get("window", 9))
    for key in "abc":
        own = weights * (np.array(keys) == key)
        expected = exact_fit([(1, v) for v in x], y, (own + 2 * weights / weights.sum()).tolist())
        assert list(model.fit(key).coefficients.values()) == approx(expected)
        assert model.predict_one({"k": key, "x": 1}).prediction == approx(sum(expected))
    pooled = exact_fit([(1, v) for v in x], y, weights.tolist())
    assert model.predict_one({"k": "new", "x": 1}).prediction == approx(sum(pooled))


@pytest.mark.parametrize(("spread", "pool"), [(0.5, 4), (2, 0.1), (2, 30), (0.25, 1)])
def test_a_new_key_is_ok_from_its_first_row_with_an_interval_that_holds(spread, pool):
    frame = pooling.simulated(3000, spread)
    published = Regression("y ~ x", key="key", pool=pool).predict_learn_many(frame)[100:]
    is_inside = pl.col("actual").is_between("lower", "upper")
    assert set(published["status"]) == {"ok"}
    for rows in (published.filter(n=0), published.filter(pl.col("n") > 0)):
        assert rows.select(is_inside.mean()).item() == approx(0.95, abs=0.025)


def test_a_key_s_own_rows_win_in_the_end():
    frame = pooling.simulated(500)
    own = pl.DataFrame({"key": -1, "x": (x := np.linspace(-2, 2, 2000)), "y": -5 * x})
    (model := Regression("y ~ x", key="key", pool=3)).learn_many(
        pl.concat([own, frame], how="vertical_relaxed")
    )
    assert model.fit(-1).coefficients["x"] == approx(-5, abs=0.01)


def test_the_pool_is_of_all_partitions_and_its_shares_are_stored():
    frame, options = pooling.simulated(500), Options(formula="y ~ x", pool=5)
    engine, restored, keys = Engine(options), Engine(options), frame["key"].cast(pl.String)
    engine.step(frame, len(frame), {}, keys, partition=0)
    for changes in engine.partition(0).changes():
        restored.partition(0).load(changes)
    row = {"x": [1.0], "y": [3.0]}
    found = [e.step(row, 1, {}, pl.Series(["new"]), partition=1) for e in (engine, restored)]
    assert found[0].results[0, 0] == found[1].results[0, 0] == approx(3, abs=0.15)
    assert not found[0].is_repeatable
    assert None not in restored


def test_one_key_s_gross_value_does_not_reach_the_others():
    frame = pooling.simulated(300)
    frame[200, "y"] = 1e9
    published = Regression("y ~ x", key="key", pool=10).predict_learn_many(frame)
    assert error(published[300:], frame["key"][300:] != frame["key"][200]) < 1


@pytest.mark.parametrize("forgetting", ["half_life", "window"])
def test_idle_keys_fade_from_the_pool_in_time(forgetting):
    row, x = np.arange(4000), np.random.default_rng(0).normal(size=4000)
    frame = {"k": row // 20, "t": 1.7e9 + 60 * row, "x": x, "y": x + 10 * (row >= 3000)}
    model = Regression("y ~ x", key="k", pool=30, time="t", **{forgetting: "1h"})
    assert error(model.predict_learn_many(frame)[3800:]) < 0.05


def test_it_needs_keys():
    with pytest.raises(LivefitError, match="name their field with key"):
        Regression("y ~ x", pool=5)
