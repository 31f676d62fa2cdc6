"""What is kept for every shard of every model, a slot each, in contiguous arrays."""

from typing import Any, NamedTuple

import numpy as np

from livefit.jit import Floats

Record = Any
"""One element of an array of the structured types below."""


def _record(kind: str, names: str, *more: Any) -> np.dtype:
    return np.dtype([*((name, kind) for name in names.split()), *more])


EXTENT = _record("<f8", "learnt n mass mass2 landmark time")
"""The rows behind some sums.

`learnt` counts all there have been, and `n` those still in the window. `mass` and `mass2` add up
their decay weights and the squares of those, which are 1 at the `landmark`. `time` is the latest.
"""

SCORE = _record("<f8", "rows absolute squared intervals covered mean_absolute mean_squared mean m2")
"""Sums over predictions: of errors, of the running mean's errors, and Welford's for the actuals."""

DRIFT = _record("<f8", "rows last variance covariance high low alarms last_alarm direction")

BOOK = _record(
    "<f8",
    "gap holding wild late seen targets target_mean",
    *(("first", "<i8"), ("end", "<i8")),
    *(("own", EXTENT), ("lifetime", SCORE), ("recent", SCORE), ("drift", DRIFT)),
    *(("whole", EXTENT), ("countdown", "<f8"), ("usual_weight", "<f8")),
)
"""A shard's figures, which are saved with it.

`first` and `end` number the rows in its window. The last three describe the whole model's factor,
and count only in the leader's slot. `countdown` is the rows until it is derived again.
"""

DESK = _record(
    "i8",
    "leader next partition changed unpublished start capacity changed_from saved_first saved_end",
)
"""Where a shard stands in memory, and what has changed since it was saved.

The shards of one model form a ring by `next`, and `leader` is the first of them.
"""


class Shards(NamedTuple):
    books: np.ndarray
    sums: Floats  # (slots, 2, size); empty under a window, whose sums are rebuilt from its rows
    factors: Floats  # (slots, factor size): the whole model's, in its leader's slot
    histories: Floats  # (slots, size), for lags
    held: Floats  # (slots, 2, row size): a row that waits to see whether its time was real
    desks: np.ndarray
    windows: Floats  # (rows, 2, row size): a ring for each slot, at its desk's `start`
