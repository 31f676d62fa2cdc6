"""How good the predictions were as published, beside predicting the mean of the earlier targets."""

import math

import numpy as np

from livefit import results as out
from livefit.jit import Floats, inner_kernel, lean_kernel
from livefit.state.arrays import Record

RECENT_HALF_LIFE_ROWS = 100
_RECENT_DECAY = 0.5 ** (1 / RECENT_HALF_LIFE_ROWS)


@inner_kernel
def score(stats: Record, actual: float, published: Floats) -> None:
    """Score the result that was published for a row."""
    if published[out.STATUS] == out.OK:
        lower, upper = published[out.LOWER], published[out.UPPER]
        covered = math.nan if math.isnan(upper) else 1.0 * (lower <= actual <= upper)
        _add_error(stats, actual, actual - published[out.PREDICTION], covered)
    _note_target(stats, actual)


@inner_kernel
def forget(stats: Record) -> None:
    stats.targets = stats.lifetime.rows = stats.recent.rows = 0.0


@inner_kernel
def _add_error(stats: Record, actual: float, error: float, covered: float) -> None:
    """`covered` is 1 or 0, or NaN without an interval."""
    mean_error = actual - stats.target_mean
    _add(stats.lifetime, 1.0, actual, error, covered, mean_error)
    _add(stats.recent, _RECENT_DECAY, actual, error, covered, mean_error)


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
    sums: Record, decay: float, actual: float, error: float, covered: float, mean_error: float
) -> None:
    decay *= sums.rows > 0
    sums.rows = decay * sums.rows + 1
    sums.absolute = decay * sums.absolute + abs(error)
    sums.squared = decay * sums.squared + error * error
    sums.intervals = decay * sums.intervals + (not math.isnan(covered))
    sums.covered = decay * sums.covered + (covered == 1)
    sums.mean_absolute = decay * sums.mean_absolute + abs(mean_error)
    sums.mean_squared = decay * sums.mean_squared + mean_error * mean_error
    step = actual - sums.mean
    sums.mean += step / sums.rows
    sums.m2 = decay * sums.m2 + step * (actual - sums.mean)
