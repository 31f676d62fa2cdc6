"""How good the predictions were as published, beside predicting the mean of the earlier targets."""

import math

import numpy as np

from livefit.jit import Floats, Ints, inner_kernel, lean_kernel
from livefit.learning import drift
from livefit.learning.shards import Record
from livefit.reports import predictions as out

RECENT_HALF_LIFE_ROWS = 100
_RECENT_DECAY = 0.5 ** (1 / RECENT_HALF_LIFE_ROWS)


@inner_kernel
def judge(book: Record, actual: float, result: Floats) -> float:
    """Score a prediction, and test it for drift. Returns the direction of a new alarm, or 0."""
    prediction = result[out.PREDICTION]
    if result[out.STATUS] == out.OK:
        _score(book, actual, actual - prediction, result[out.UPPER] - prediction)
    _note_target(book, actual)
    z_score = (actual - prediction) / result[out.DEVIATION]
    return drift.watch(book.drift, z_score) if math.isfinite(z_score) else 0.0


@lean_kernel
def judge_late(
    books: np.ndarray, slots: Ints, actuals: Floats, published: Floats, alarms: Floats
) -> None:
    """Judge the predictions that were published for rows whose labels have now come."""
    for i in range(len(slots)):
        if not math.isnan(actuals[i]):
            alarms[i] = judge(books[slots[i]], actuals[i], published[:, i])


@inner_kernel
def _score(book: Record, actual: float, error: float, margin: float) -> None:
    """`margin` is half the interval's width, or NaN."""
    mean_error = actual - book.target_mean
    _add(book.lifetime, 1.0, actual, error, margin, mean_error)
    _add(book.recent, _RECENT_DECAY, actual, error, margin, mean_error)


@lean_kernel
def score_other(books: np.ndarray, actual: float, prediction: float, counts: bool) -> None:
    """For a learner that runs outside the kernels, has no intervals, and keeps one book."""
    if counts and math.isfinite(prediction):
        _score(books[0], actual, actual - prediction, math.nan)
    _note_target(books[0], actual)


@inner_kernel
def _note_target(book: Record, actual: float) -> None:
    book.targets += 1
    book.target_mean += (actual - book.target_mean) / book.targets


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
