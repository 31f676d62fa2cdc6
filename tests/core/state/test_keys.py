"""Admitting, expiring and saving many models."""

import itertools

import numpy as np
import polars as pl
import pytest

from livefit.engine import Engine
from livefit.options import Options
from livefit.parts import HEAD
from livefit.results import PREDICTION, N


def changes_of(engine):
    return {place: data for some in engine.partition(0).changes() for place, data in some.items()}


def step(engine, keys, partition=0, **columns):
    frame = {"x": np.arange(len(keys)), "y": np.ones(len(keys))} | columns
    return engine.step(frame, len(keys), {}, pl.Series(list(keys)), partition)


def test_past_the_cap_new_keys_are_rejected_and_old_ones_stay():
    engine = Engine(Options(formula="y ~ x", max_keys=2))
    result = step(engine, "zabcaz", y=[None, 1, 1, 1, 1, None])
    assert result.rejects == {3: "there are 2 models already: raise --max-keys"}
    assert result.accepted.tolist() == [0, 1, 2, 4, 5]
    assert [(fit.key, fit.n) for fit in engine.fits(engine.keys())] == [("a", 2), ("b", 1)]


def test_lags_are_kept_for_each_key():
    engine = Engine(Options(formula="y ~ lag(x) - 1"))
    result = step(engine, "ababab", x=[1, 10, 2, 20, 3, 30], y=[0, 0, 5, 70, None, None])
    assert result.results[PREDICTION, 4:].tolist() == [10, 140]


def test_a_key_on_two_partitions_is_rejected_where_order_matters():
    engine = Engine(Options(formula="y ~ x", window=5))
    step(engine, "a", partition=0)
    assert "key came on two partitions" in step(engine, "ba", partition=1).rejects[1]


def test_idle_keys_expire_and_free_their_place():
    engine = Engine(Options(formula="y ~ x", time="t", expire_keys="100s", max_keys=4))
    step(engine, "a" + "bcd" * 33, t=np.arange(100))
    changes_of(engine)
    step(engine, "bcd" * 7, t=[1e9, *range(100, 120)])
    assert engine.keys() == list("abcd")
    result = step(engine, "bcd" * 3 + "e", t=np.arange(150, 160))
    assert (engine.keys(), result.rejects, result.results[N, -1]) == (list("bcde"), {}, 0)
    assert (changes_of(engine)["a", HEAD], result.expired) == (None, 1)


@pytest.mark.parametrize("wild_hours", [np.zeros(8), np.arange(1000)])
def test_one_key_s_wrong_clock_expires_no_other_and_it_goes_in_its_turn(wild_hours):
    engine, fleet = (
        Engine(Options(formula="y ~ x", time="t", expire_keys="7d")),
        list(map(str, range(100))),
    )

    def days(first, end, keys):
        times = 1.7e9 + 86_400 * np.linspace(first, end, len(keys) * (end - first), endpoint=False)
        step(engine, keys * (end - first), t=times)

    days(0, 10, fleet)
    step(engine, ["0"] * len(wild_hours), t=1.7e9 + 375 * 86_400 + 3600 * wild_hours)
    days(10, 16, fleet[2:])
    assert engine.keys() == fleet
    days(16, 30, fleet[2:])
    assert engine.keys() == fleet[2:]


def test_a_pause_expires_only_keys_that_do_not_come_back():
    engine = Engine(Options(formula="y ~ x", time="t", time_unit="s", expire_keys="100s"))
    step(engine, "abcd" * 25, t=np.arange(100))
    step(engine, "ab" * 40 + "c", t=9000 + np.arange(81))
    assert [(fit.key, fit.n) for fit in engine.fits(["c", "d"])] == [("c", 26), ("d", 25)]
    step(engine, "abc" * 30, t=9081 + np.arange(90))
    assert engine.keys() == ["a", "b", "c"]


@pytest.mark.parametrize(
    "options",
    [
        {"window": 50},
        {"window": "300s", "half_life": 20},
        {"window": "90s", "expire_keys": "60s", "max_keys": 5},
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_restoring_from_changes_alone_changes_no_bit(options, seed):
    random, rows = np.random.default_rng(seed), 1500
    keys = random.geometric(0.5, rows).astype(str).tolist()
    x, y = random.normal(size=(2, rows))
    t = np.arange(rows) + random.uniform(-9, 9, rows) + 900 * (np.arange(rows) > 1000)
    frame = pl.DataFrame({"x": x, "y": y, "t": t, "k": random.geometric(0.7, rows)})
    options = Options(formula="y ~ lag(x) + C(k)", time="t", time_unit="s", **options)
    expected = Engine(options).step(frame, rows, {}, pl.Series(keys))

    engine, topic, results = Engine(options), {}, []
    for start, end in itertools.pairwise(
        [0, *sorted(random.integers(rows, size=60).tolist()), rows]
    ):
        results.append(
            engine.step(frame[start:end], end - start, {}, pl.Series(keys[start:end])).results
        )
        topic = {place: data for place, data in (topic | changes_of(engine)).items() if data}
        if random.random() < 0.3:
            watermark, engine = engine.partition(0).watermark, Engine(options)
            engine.partition(0).load(topic)
            engine.partition(0).watermark = watermark
    np.testing.assert_array_equal(np.hstack(results), expected.results)
    assert topic.keys() == {part for parts in engine.partition(0).parts() for part in parts}
