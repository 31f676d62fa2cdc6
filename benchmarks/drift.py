"""False alarms and delay of the drift test, by simulation."""

import numpy as np
import polars as pl
from scipy.signal import lfilter

from benchmarks.harness import print_row
from benchmarks.streams import STREAMS, stream
from livefit import Regression
from livefit.engine import Engine
from livefit.options import Options
from livefit.results import ALARM

NOISES = {
    "normal": lambda random, x: random.normal(size=x.shape),
    "Student's t, 3 degrees of freedom": lambda random, x: random.standard_t(3, x.shape),
    "skewed": lambda random, x: random.exponential(size=x.shape),
    "as large as a feature": lambda random, x: x * random.normal(size=x.shape),
    "AR(1) 0.5": lambda random, x: lfilter([1], [1, -0.5], random.normal(size=x.shape)),
    "AR(1) 0.9": lambda random, x: lfilter([1], [1, -0.9], random.normal(size=x.shape)),
}
FEATURES = 8


def alarms(noise: np.ndarray, x: np.ndarray | None = None, **options: object) -> np.ndarray:
    """The alarms of a model for each row of `noise`: 0, or the term's column, counted from 1."""
    keys, rows = noise.shape
    x = np.random.default_rng(1).normal(size=(1, keys, rows)) if x is None else x
    columns = {f"x{i}": values.ravel() for i, values in enumerate(x)}
    names = pl.Series(np.arange(keys).repeat(rows)).cast(pl.String)
    engine = Engine(Options(formula=f"y ~ {' + '.join(columns)}", **options))
    step = engine.step(columns | {"y": (1 + x.sum(axis=0) + noise).ravel()}, noise.size, {}, names)
    return abs(step.results[ALARM].reshape(noise.shape))


def false_alarm_rate(noise: str, keys: int, rows: int, **options: object) -> float:
    """For each 100,000 rows at 8 features, of which the first is as autocorrelated as can be."""
    random = np.random.default_rng(0)
    x = random.normal(size=(FEATURES, keys, rows))
    x[0] = lfilter([1], [1, -0.99], x[0])
    return 1e5 * (alarms(NOISES[noise](random, x[1]), x, **options) > 0).mean()


def delays(
    trials: int, of_slope: bool = False, before: int = 1_000, **options: object
) -> np.ndarray:
    """Rows from a change to the alarm that names its term; 1,000 if none comes.

    The change is a one-sigma shift, or else one slope of eight going from 1 to 2.
    """
    random = np.random.default_rng(0)
    noise, *x = random.normal(size=(1 + FEATURES, trials, before + 1_000))
    noise[:, before:] += x[2][:, before:] if of_slope else 1
    after = alarms(noise, np.array(x), **options)[:, before:] == (4 if of_slope else 1)
    return np.where(after.any(axis=1), after.argmax(axis=1) + 1, 1_000)


def active_share(frame: pl.DataFrame, formula: str, start: int) -> float:
    """Of the days from this row on, those that end with the alarm raised."""
    model, states = Regression(formula), []
    model.learn_many(frame[:start])
    for day in frame[start:].iter_slices(24):
        model.learn_many(day)
        states.append(model.fit().drift.active)
    return np.mean(states)


def run() -> None:
    print("\n| Noise | 2 × 1,000,000 rows | 4,000 × 500 rows | half-life 500 |")
    for noise in NOISES:
        rates = (
            false_alarm_rate(noise, 2, 1_000_000),
            false_alarm_rate(noise, 4_000, 500),
            false_alarm_rate(noise, 2, 1_000_000, half_life=500),
        )
        print_row(noise, *(f"{rate:.2f}" for rate in rates))
    print("\n| Change | Median delay | Within 100 rows |")
    for of_slope in (False, True):
        for options in ({}, {"before": 300}, {"half_life": 500}):
            rows = delays(1_000, of_slope, **options)
            title = f"{'slope' if of_slope else 'mean'} {options}"
            print_row(title, np.median(rows), f"{(rows <= 100).mean():.1%}")
    share = active_share(stream("hour.csv", 20_000)[:16_000], STREAMS["hour.csv"], 10_800)
    print(f"\nhour.csv, April to October 2012: active on {share:.0%} of days")
