"""How good the predictions were as published, beside predicting the mean of the earlier targets."""

import math

import numpy as np

from livefit import results as out
from livefit.design import rows
from livefit.jit import Floats, Ints, inner_kernel, lean_kernel
from livefit.learn import drift
from livefit.state.arrays import Record

RECENT_HALF_LIFE_ROWS = 100
_RECENT_DECAY = 0.5 ** (1 / RECENT_HALF_LIFE_ROWS)


@lean_kernel
def score(
    statistics: np.ndarray, slots: Ints, batch: Floats, published: Floats, results: Floats
) -> None:
    """Score the predictions that were `published` for these rows, and test them for drift."""
    for i in range(len(slots)):
        if not rows.is_learnable(batch[i]):
            continue
        stats, actual = statistics[slots[i]], results[out.ACTUAL, i]
        prediction = published[out.PREDICTION, i]
        if published[out.STATUS, i] == out.OK:
            _add_error(stats, actual, actual - prediction, published[out.UPPER, i] - prediction)
        _note_target(stats, actual)
        z_score = (actual - prediction) / published[out.DEVIATION, i]
        if math.isfinite(z_score):
            results[out.ALARM, i] = drift.watch(stats.drift, z_score)


@inner_kernel
def _add_error(stats: Record, actual: float, error: float, margin: float) -> None:
    """`margin` is half the interval's width, or NaN."""
    mean_error = actual - stats.target_mean
    _add(stats.lifetime, 1.0, actual, error, margin, mean_error)
    _add(stats.recent, _RECENT_DECAY, actual, error, margin, mean_error)


@lean_kernel
def score_other(statistics: np.ndarray, actual: float, prediction: float, counts: bool) -> None:
    """Score one shard of a learner that runs outside the kernels, and has no intervals."""
    if counts and math.isfinite(prediction):
        _add_error(statistics[0], actual, actual - prediction, math.nan)
    _note_target(statistics[0], actual)


@inner_kernel
def _note_target(stats: Record, actual: float) -> None:
    stats.targets += 1
    stats.target_mean += (actual - stats.target_mean) / stats.targets


@inner_kernel
def _add(
    sums: Record, decay: float, actual: float, error: float, margin: float, mean_error: float
) -> None:
    sums.rows = decay * sums.rows + 1
    sums.absolute = decay * sums.absolute + abs(error)
    sums.squared = decay * sums.squared + error * error
    sums.intervals = decay * sums.intervals + (not math.isnan(margin))
    sums.covered = decay * sums.covered + (abs(error) <= margin)
    sums.mean_absolute = decay * sums.mean_absolute + abs(mean_error)
    sums.mean_squared = decay * sums.mean_squared + mean_error * mean_error
    step = actual - sums.mean
    sums.mean += step / sums.rows
    sums.m2 = decay * sums.m2 + step * (actual - sums.mean)
