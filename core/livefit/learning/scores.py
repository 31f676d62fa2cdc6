"""How good the predictions were as published, beside predicting the mean of the earlier targets."""

import math

import numpy as np

from livefit.jit import Floats, Ints, inner_kernel, lean_kernel
from livefit.learning import drift
from livefit.learning.shards import Record
from livefit.reports import predictions as out
from livefit.terms import rows

RECENT_HALF_LIFE_ROWS = 100
_RECENT_DECAY = 0.5 ** (1 / RECENT_HALF_LIFE_ROWS)


@lean_kernel
def judge(
    books: np.ndarray, slots: Ints, batch: Floats, published: Floats, results: Floats
) -> None:
    """Score the predictions that were `published` for these rows, and test them for drift."""
    for i in range(len(slots)):
        if not rows.is_learnable(batch[i]):
            continue
        book, actual, prediction = (
            books[slots[i]],
            results[out.ACTUAL, i],
            published[out.PREDICTION, i],
        )
        if published[out.STATUS, i] == out.OK:
            _score(book, actual, actual - prediction, published[out.UPPER, i] - prediction)
        _note_target(book, actual)
        z_score = (actual - prediction) / published[out.DEVIATION, i]
        if math.isfinite(z_score):
            results[out.ALARM, i] = drift.watch(book.drift, z_score)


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
