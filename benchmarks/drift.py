"""False alarms and delay of the drift test, by simulation."""

import numpy as np
import polars as pl
from scipy.signal import lfilter

from livefit.engine import Engine
from livefit.options import Options
from livefit.results import ALARM

NOISES = {
    "normal": lambda random, shape: random.normal(size=shape),
    "Student's t, 3 degrees of freedom": lambda random, shape: random.standard_t(3, shape),
    "AR(1) 0.5": lambda random, shape: lfilter([1], [1, -0.5], random.normal(size=shape)),
    "AR(1) 0.5, Student's t": lambda random, shape: lfilter(
        [1], [1, -0.5], random.standard_t(3, shape)
    ),
    "AR(1) 0.9": lambda random, shape: lfilter([1], [1, -0.9], random.normal(size=shape)),
}


def alarms(noise: np.ndarray, **options: object) -> np.ndarray:
    """Where `y ~ x` raises alarms, for noise of shape (keys, rows)."""
    keys, rows = noise.shape
    x = np.random.default_rng(1).normal(size=noise.size)
    names = [name for name in map(str, range(keys)) for _ in range(rows)]
    engine = Engine(Options(formula="y ~ x", **options))
    step = engine.step({"x": x, "y": 1 + 2 * x + noise.ravel()}, noise.size, {}, pl.Series(names))
    return step.results[ALARM].reshape(noise.shape) != 0


def false_alarm_rate(noise: str, keys: int, rows: int, **options: object) -> float:
    """For each 100,000 rows."""
    return 1e5 * alarms(NOISES[noise](np.random.default_rng(0), (keys, rows)), **options).mean()


def delays(trials: int, **options: object) -> np.ndarray:
    """Rows from a one-sigma shift, after 1,000 quiet rows, to its alarm; 1,000 if none comes."""
    noise = np.random.default_rng(0).normal(size=(trials, 2_000))
    noise[:, 1_000:] += 1
    after = alarms(noise, **options)[:, 1_000:]
    return np.where(after.any(axis=1), after.argmax(axis=1) + 1, 1_000)


def main() -> None:
    print("| Noise | 5 × 1,000,000 rows | 10,000 × 500 rows | half-life 500 |\n|---|--:|--:|--:|")
    for noise in NOISES:
        rates = (
            false_alarm_rate(noise, 5, 1_000_000),
            false_alarm_rate(noise, 10_000, 500),
            false_alarm_rate(noise, 5, 1_000_000, half_life=500),
        )
        print(f"| {noise} |", " | ".join(f"{rate:.2f}" for rate in rates), "|")
    for options in ({}, {"half_life": 500}):
        rows = delays(2_000, **options)
        print(f"delay {options}: mean {rows.mean():.1f}, 95% within {np.percentile(rows, 95):.0f}")


if __name__ == "__main__":
    main()
