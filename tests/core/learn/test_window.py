"""What a time window costs, and how a very large one is summed by pane."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from livefit import Regression
from livefit import results as out
from livefit.engine import Engine
from livefit.learn import panes
from livefit.options import Options
from tests.support.clocks import DAY, HOUR, moving_slope


def engine_of(formula="y ~ x", **options):
    return Engine(Options(formula=formula, time="t", **options))


def changes_of(engine, partition=0):
    return {
        name: data for some in engine.partition(partition).changes() for name, data in some.items()
    }


def test_late_rows_are_stored_as_cheaply_as_any():
    engine = engine_of(window="1d")
    engine.step(moving_slope(np.arange(80_000)), 80_000)
    changes_of(engine)
    for i in range(20):
        assert engine.step(moving_slope([80_000 + i - 11 * HOUR]), 1).learnt == 1
        assert len(changes_of(engine)) == 2


def test_a_file_sorted_by_key_takes_the_room_of_its_windows():
    frame = moving_slope(np.tile(np.arange(5_000), 20))
    engine, keys = engine_of(window="100s"), pl.Series(np.arange(100_000) // 5_000).cast(pl.String)
    engine.step(frame, len(frame), {}, keys)
    assert engine.store.window_rows < 2 * 20 * 100


def test_rings_that_were_outgrown_are_used_again():
    engine, keys = engine_of(window="1d"), pl.Series(np.arange(100_000) % 50).cast(pl.String)
    engine.step(moving_slope(np.arange(100_000) / 2), 100_000, {}, keys)
    assert engine.store.window_rows < 1.8 * 100_000


@pytest.mark.parametrize("options", [{}, {"half_life": "300s"}])
def test_a_follower_takes_only_the_new_pages_and_agrees(options):
    random = np.random.default_rng(0)
    frame = moving_slope(
        np.arange(3000) + random.uniform(0, 30, 3000) + DAY * (np.arange(3000) >= 2000)
    )
    writer, follower, whole = (engine_of(window="500s", **options) for _ in range(3))
    for number, piece in enumerate(frame.iter_slices(20)):
        expected = whole.step(piece, 20).results[out.PREDICTION]
        if number % 2:
            writer.step(piece, 20, partition=1)
            parts = {name: data for name, data in changes_of(writer, 1).items() if data}
            assert len(parts) <= 3
            follower.partition(1).load(parts)
        else:
            found = follower.step(piece, 20).results[out.PREDICTION]
            assert found == approx(expected, rel=1e-7, nan_ok=True)
    assert follower.fits([None])[0].coefficients == approx(whole.fits([None])[0].coefficients)


@pytest.mark.parametrize("half_life", [None, 5_000])
def test_a_window_of_over_a_million_rows_is_summed_by_pane(half_life):
    rows, random = 2_600_000, np.random.default_rng(0)
    t = 1.7e9 + np.arange(rows) / 50 - random.exponential(20, rows)
    x, noise = random.normal(size=(2, rows))
    g = np.where(np.arange(rows) < 1_500_000, 1, random.integers(3, size=rows))
    frame = pl.DataFrame({"t": t, "x": x + 1e4, "g": g, "y": 2 * x + g + noise})
    options = {"time": "t", "window": "8h", "half_life": half_life and f"{half_life}s"}
    model = Regression("y ~ x + C(g)", **options)
    model.learn_many(frame[:2_000_000])
    data = model.to_bytes()
    assert len(data) < 5e6
    resumed = Regression.from_bytes(data)
    ours, theirs = (each.predict_learn_many(frame[2_000_000:]) for each in (model, resumed))
    assert ours.equals(theirs)

    fit, pane = model.fit(), np.floor(t / (8 * HOUR) * panes.PANES)
    kept = pane >= pane[t > t.max() - 8 * HOUR].min()
    roots = 0.5 ** ((t.max() - t[kept]) / (half_life or np.inf) / 2)
    design = np.column_stack([np.ones(rows), x, g == 1, g == 2])[kept] * roots[:, None]
    expected = np.linalg.lstsq(design, frame["y"].to_numpy()[kept] * roots)[0]
    assert fit.n == approx(kept.sum(), abs=100)  # the latest pieces of a pane leave last
    assert list(fit.coefficients.values())[1:] == approx(expected[1:], rel=1e-4)
    assert "summed by pane" in str(fit)


def test_panes_are_as_exact_as_rows():
    frame = moving_slope(np.arange(200_000) / 10).with_columns(
        pl.col("x") + 1e7, z=2 * pl.col("x") + 2e7
    )
    summed, whole = (
        Regression("y ~ x + z + t", time="t", window="1d", max_memory=size)
        for size in ("8MB", "1GB")
    )
    for piece in frame.iter_slices(7_000):
        summed.learn_many(piece)
        whole.learn_many(piece)
    assert "summed by pane" in str(summed.fit())
    ours, theirs = (model.fit().coefficients for model in (summed, whole))
    assert (ours.pop("z"), theirs.pop("z"), ours) == (None, None, approx(theirs, rel=1e-12))
    assert summed.sums == approx(whole.sums, rel=1e-15)
