"""Streams whose slope moves, with pauses, disorder and wrong clocks; and what they should give."""

import numpy as np
import polars as pl

from tests.support.answers import exact_fit

START, HOUR, DAY, YEAR = 1.7e9, 3_600, 86_400, 365 * 86_400


def moving_slope(times, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, len(times)))
    slope = 2 + 5 * np.sin(np.arange(len(times)) / 3_000)
    return pl.DataFrame({"t": START + np.asarray(times, float), "x": x, "y": slope * x + noise})


def with_wrong_times(frame, rows, skews):
    """Those rows get a wrong time and a wrong target, so that any trace of them shows."""
    t, y, is_true = (
        frame["t"].to_numpy().copy(),
        frame["y"].to_numpy().copy(),
        np.ones(len(frame), bool),
    )
    t[rows], y[rows], is_true[rows] = t[rows] + skews, 99, False
    return frame.with_columns(t=t, y=y, is_true=is_true)


def troubled(random, rows, partitions):
    """Rows 10 s apart, for a window of an hour. The last pause is followed by several."""
    steps = np.full(rows, 10.0)
    pauses = random.integers(1, rows - 100 * partitions, random.integers(4))
    steps[pauses] = random.choice([0.7 * HOUR, 5 * HOUR, 2 * DAY], len(pauses))
    frame = moving_slope(steps.cumsum() + random.uniform(0, random.choice([0, 120]), rows))
    calm = np.ones(rows, bool)  # the end of a stream cannot show that a time was wrong
    calm[: 20 * partitions] = calm[-60 * partitions :] = False
    kind, wrong = random.choice(["none", "burst", "minority"]), np.zeros(rows, bool)
    if kind == "burst":
        start = random.choice(np.flatnonzero(calm))
        wrong[start : start + random.choice([1, 2, 8, 30])] = True
    elif kind == "minority":
        wrong = calm & (random.random(rows) < 0.02)
    frame = with_wrong_times(frame, wrong, random.choice([YEAR, 9 * DAY]))
    return frame.with_columns(partition=random.integers(partitions, size=rows))


def true_fit(frame, window=np.inf, half_life=np.inf):
    """The count and the coefficients of a batch fit of the rows with true times."""
    frame = frame.filter("is_true") if "is_true" in frame else frame
    ages = frame["t"].max() - frame["t"].to_numpy()
    weights = 0.5 ** (ages / half_life)
    kept = (ages < window) & (weights > 1e-20)
    rows = frame.filter(kept)
    return int((ages < window).sum()), exact_fit(
        [(1, x) for x in rows["x"]], rows["y"], weights[kept].tolist()
    )
