"""What is kept for every shard of every model, a slot each, in contiguous arrays."""

import math
from typing import Any, NamedTuple

import numpy as np

from livefit.algebra import factor
from livefit.algebra.sums import triangle_positions, triangle_size
from livefit.design import lags, rows
from livefit.design.layout import Layout
from livefit.jit import Floats, Ints
from livefit.options import Options

Record = Any
"""One element of an array of the structured types below."""


def _record(kind: str, names: str, *more: Any) -> np.dtype:
    return np.dtype([*((name, kind) for name in names.split()), *more])


WEIGHT_TOTALS = _record("<f8", "learnt n mass mass2 landmark time")
"""The rows behind some sums.

`learnt` counts all there have been, and `n` those still in the window. `mass` and `mass2` add up
their decay weights and the squares of those, which are 1 at the `landmark`. `time` is the latest.
"""

SCORE = _record("<f8", "rows absolute squared intervals covered mean_absolute mean_squared mean m2")
"""Sums over predictions: of errors, of the running mean's errors, and Welford's for the actuals."""

DRIFT = _record("<f8", "rows last variance covariance high low alarms last_alarm direction")

STATISTICS = _record(
    "<f8",
    "gap holding wild late seen targets target_mean",
    *(("first", "<i8"), ("end", "<i8")),
    *(("own", WEIGHT_TOTALS), ("lifetime", SCORE), ("recent", SCORE), ("drift", DRIFT)),
    *(("whole", WEIGHT_TOTALS), ("countdown", "<f8"), ("usual_weight", "<f8")),
)
"""A shard's figures, which are saved with it. A new one needs a line in `livefit.state.fields` too.

`first` and `end` number the rows in its window. The last three describe the whole model's factor,
and count only in the leader's slot. `countdown` is the rows until it is derived again.
"""

FIGURES = [
    f"{name}.{inner}" if inner else name
    for name in STATISTICS.names or ()
    for inner in STATISTICS[name].names or [""]
]
"""The names of the statistics' numbers, such as "own.learnt", in their order in memory."""

SLOT_METADATA = _record(
    "i8",
    "leader next partition changed is_stored unpublished "
    "start capacity changed_from saved_first saved_end",
)
"""Where a shard stands in memory, and what has changed since it was saved.

The shards of one model form a ring by `next`, and `leader` is the first of them.
"""


SAVED_ARRAYS = 5
"""The first so many of `ShardArrays` are saved. A slot's numbers in them, joined, are its image."""
_FIRST_ROW = 1 << 32  # a window may grow backwards from here


class ShardArrays(NamedTuple):
    """All shards, as kernels take them."""

    statistics: np.ndarray
    sums: Floats  # (slots, 2, size); empty under a window, whose sums are rebuilt from its rows
    factors: Floats  # (slots, factor size): the whole model's, in its leader's slot
    histories: Floats  # (slots, size), for lags
    held: Floats  # (slots, 2, row size): a row that waits to see whether its time was real
    metadata: np.ndarray
    windows: Floats  # (rows, 2, row size): a ring for each slot, from its `start`

    def images(self, slots: Ints | slice) -> Floats:
        return np.hstack([flat(array[slots]) for array in self[:SAVED_ARRAYS]])

    def put_images(self, slots: Ints | slice, images: Floats) -> None:
        end = 0
        for array in map(flat, self[:SAVED_ARRAYS]):
            array[slots] = images[:, end : (end := end + array.shape[1])]


class SlotFormat:
    """The shapes of a slot's arrays for one layout, and where each named field stands in them."""

    def __init__(self, options: Options, layout: Layout) -> None:
        self.layout, width = layout, layout.width
        self._row = 2, width + rows.EXTRA_COLUMNS
        self._sums = 2, 0 if options.window else triangle_size(width)
        self._history = lags.history_size(lags.lag_table(layout.formula.inputs))
        self._may_hold = any(span and span.is_time for span in (options.window, options.half_life))
        new = self.blank(1)
        new.statistics["seen"], new.factors[0] = -np.inf, factor.blank(width)
        new.statistics["first"] = new.statistics["end"] = _FIRST_ROW
        self.defaults = new.images(slice(1))
        """The image of a new shard, which gives a field that was not stored its value."""
        self.row_bytes = 16 * self._row[1]

    def blank(self, slots: int, window_rows: int = 0) -> ShardArrays:
        return ShardArrays(
            np.zeros(slots, STATISTICS),
            np.zeros((slots, *self._sums)),
            np.zeros((slots, factor.factor_size(self.layout.width))),
            np.zeros((slots, self._history)),
            np.zeros((slots, *self._row) if self._may_hold else (slots, 2, 0)),
            np.zeros(slots, SLOT_METADATA),
            np.zeros((window_rows, *self._row)),
        )

    def fields(self, narrower: Layout) -> dict[str, Ints]:
        """Where the fields of a shard with these or fewer levels stand in an image."""
        columns, width = narrower.positions_in(self.layout), self.layout.width
        sums, factors, history, held, _ = np.cumsum([flat(a).shape[1] for a in self.blank(0)[:5]])
        triangle = triangle_positions(columns, width)[: self._sums[1]]
        row = self.row_fields(narrower) if self._may_hold else {}
        return {
            **dict(zip(FIGURES, np.arange(len(FIGURES))[:, None], strict=True)),
            "sums": sums + np.append(triangle, triangle + self._sums[1]),
            "factor": factors + factor.positions(columns, width),
            "lags": history + np.arange(self._history),
            **{f"held.{name}": held + positions for name, positions in row.items()},
        }

    def row_fields(self, narrower: Layout) -> dict[str, Ints]:
        """Where the fields of such a shard's rows stand in a row that is laid flat."""
        cells = np.arange(2 * self._row[1]).reshape(self._row)
        high, low = cells[:, narrower.positions_in(self.layout)]
        extras = {
            "weight": rows.WEIGHT,
            "time": rows.TIME,
            "kind": rows.KIND,
            "number": rows.NUMBER,
        }
        return {"high": high, "low": low} | {name: cells[at][None] for name, at in extras.items()}


def flat(array: np.ndarray) -> Floats:
    """A view with one row of 8-byte numbers for each element of the first axis."""
    return array.view("<f8").reshape(len(array), array.itemsize * math.prod(array.shape[1:]) // 8)
