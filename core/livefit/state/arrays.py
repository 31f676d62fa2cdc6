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

OUTLIERS = _record("<f8", "count term value row")
MARK = _record("<f8", "count term value rows")
"""See `livefit.learn.outliers`. A `term` is one of `Layout.codes`."""

STATISTICS = _record(
    "<f8",
    "holding wild late seen targets target_mean",
    *(("first", "<i8"), ("end", "<i8")),
    *(("own", WEIGHT_TOTALS), ("lifetime", SCORE), ("recent", SCORE)),
    *(("outliers", OUTLIERS), ("mark", MARK), ("blocks", _record("<f8", "mass landmark origin"))),
    ("whole", WEIGHT_TOTALS),
    *((name, "<f8") for name in ("countdown", "usual_weight", "prior_stamp")),
)
"""A shard's figures, which are saved with it. A new one needs a line in `livefit.state.fields` too.

`first` and `end` number the rows in its window. The last four describe the whole model's factor,
and count only in the leader's slot. `countdown` is the rows until it is derived again.
"""

CALIBRATION = _record(
    "<f4",
    "slope bend recent reliance low_tilt high_tilt",
    *_record("<f8", "rows evidence size centre spread width balance").descr,
)
DRIFT = _record(
    "<f8", "rows last variance covariance bias recent alarms last_alarm direction term row time"
)
TRACKER = np.dtype(
    [("calibration", CALIBRATION), ("drift", DRIFT), ("white", _record("<f4", "total squares"))]
)
"""What `livefit.learn.assess` follows of a model's errors. Short floats come in pairs."""

BLOCKS = 8
"""Of `livefit.learn.blocks`. More would steady the standard errors, at 3% more memory for each."""

CLOCK = _record(
    "<f8",
    "rival_is lead patience since since_row origin origin_rows rescued "
    "skew against against_time summed_end",
    ("rival", WEIGHT_TOTALS),
)
"""What a shard that forgets by time knows of jumps in it: see `livefit.learn.clock`.

`lead` is its own track's votes less the rival's, and `patience` the votes that a jump needs.
`since` and `since_row` are where the later track began. `rescued` rows are in the earlier one
alone. `against` are its votes against another shard's time (`livefit.learn.view`), and its
window's rows before `summed_end` are panes.
"""


def _figures(record: np.dtype, prefix: str = "") -> list[str]:
    """A name for every eight bytes. That of a pair of short floats is the first one's."""
    if not record.fields:
        return [prefix.strip(".")]
    starting = ((name, kind) for name, (kind, at, *_) in record.fields.items() if at % 8 == 0)
    return [figure for name, kind in starting for figure in _figures(kind, f"{prefix}{name}.")]


FIGURES = _figures(STATISTICS)
"""The names of the statistics' numbers, such as "own.learnt", in their order in memory."""

SLOT_METADATA = np.dtype(
    [
        *_record("i8", "leader next start capacity base queued").descr,
        *_record("i8", "changed_from saved_first saved_end").descr,
        *_record("i4", "latest partition").descr,
        *_record("i1", "changed is_stored unpublished hidden shown").descr,
    ],
    align=True,
)
"""Where a shard stands in memory, and what has changed since it was saved.

The shards of one model form a ring by `next`, and `leader` is the first of them. Its `latest` has
had the last row. `hidden` and `shown` are of `livefit.learn.view`, and `start`, `capacity`, `base`
and `queued` of `livefit.state.rings`.
"""

NOBODY = 0
"""A slot that stays empty, for predicting rows whose key has no model."""

SAVED_ARRAYS = 10
"""The first so many of `ShardArrays` are saved. A slot's numbers in them, joined, are its image."""
_FIRST_ROW = 1 << 32  # stored windows may have grown backwards from here


class ShardArrays(NamedTuple):
    """All shards, as kernels take them."""

    statistics: np.ndarray
    sums: Floats  # (slots, 2, size); empty under a window, whose sums are rebuilt from its rows
    factors: Floats  # (slots, factor size): the whole model's, in its leader's slot
    histories: Floats  # (slots, size), for lags
    clocks: np.ndarray  # (slots, 1); this and the next are empty unless the model forgets by time
    rival_sums: Floats
    trackers: np.ndarray
    cusums: Floats  # (slots, terms): the tracker's, for drift
    blocks: Floats  # (slots, BLOCKS, terms); empty under a window
    huber: Floats  # (slots, 6, width), of `livefit.learn.huber`; empty without that loss
    metadata: np.ndarray
    windows: Floats  # (rows, 2, row size): a ring for each slot, from its `start`
    queues: Floats  # (rows, 2): beside each ring, the order in which its rows will leave

    def images(self, slots: Ints | slice) -> Floats:
        return np.hstack([flat(array[slots]) for array in self[:SAVED_ARRAYS]])

    def put_images(self, slots: Ints | slice, images: Floats) -> None:
        end = 0
        for array in map(flat, self[:SAVED_ARRAYS]):
            array[slots] = images[:, end : (end := end + array.shape[1])]


SLOT_ARRAYS = ShardArrays._fields[: SAVED_ARRAYS + 1]


class SlotFormat:
    """The shapes of a slot's arrays for one layout, and where each named field stands in them."""

    def __init__(self, options: Options, layout: Layout) -> None:
        self.layout, width = layout, layout.width
        self._row = 2, width + rows.EXTRA_COLUMNS
        self._sums = 2, 0 if options.window else triangle_size(width)
        self._history = lags.history_size(lags.lag_table(layout.formula.inputs))
        self._clocks = int(options.forgets_by_time)
        self._has_window, self._huber = bool(options.window), 6 * (options.loss == "huber")
        new = self.blank(1)
        new.statistics["seen"], new.factors[0] = -np.inf, factor.blank(width, self._has_window)
        new.trackers["calibration"] = new_calibrations(1)
        new.huber[:, 0:4:2, 1:], new.huber[:, 1:4:2, 1:] = np.inf, -np.inf
        new.statistics["first"] = new.statistics["end"] = _FIRST_ROW
        new.clocks["skew"] = np.nan
        self.defaults = new.images(slice(1))
        """The image of a new shard, which gives a field that was not stored its value."""
        self.row_bytes = 16 * (self._row[1] + self._clocks)

    def blank(self, slots: int, window_rows: int = 0) -> ShardArrays:
        width = self.layout.width
        return ShardArrays(
            np.zeros(slots, STATISTICS),
            np.zeros((slots, *self._sums)),
            np.zeros((slots, factor.factor_size(width, self._has_window))),
            np.zeros((slots, self._history)),
            np.zeros((slots, self._clocks), CLOCK),
            np.zeros((slots, 2, self._sums[1] * self._clocks)),
            np.zeros(slots, TRACKER),
            np.zeros((slots, term_lanes(width))),
            np.zeros((slots, 0 if self._has_window else BLOCKS, width - 1)),
            np.zeros((slots, self._huber, width)),
            np.zeros(slots, SLOT_METADATA),
            np.zeros((window_rows, *self._row)),
            np.zeros((window_rows, 2 * self._clocks)),
        )

    def fields(self, narrower: Layout) -> dict[str, Ints]:
        """Where the fields of a shard with these or fewer levels stand in an image."""
        columns, width = narrower.positions_in(self.layout), self.layout.width
        cells, start = {}, 0
        for name, array in zip(ShardArrays._fields, self.blank(1)[:SAVED_ARRAYS], strict=False):
            shape = (-1,) if array.dtype.names else array.shape[1:]
            cells[name] = (start + np.arange(flat(array).size)).reshape(shape)
            start += flat(array).size
        triangle = triangle_positions(columns, width)[: self._sums[1]]
        records = {"statistics": FIGURES, "trackers": _figures(TRACKER)}
        found = {
            "sums": cells["sums"][:, triangle],
            "factor": cells["factors"][factor.positions(columns, width)],
            "lags": cells["histories"],
            "cusums": cells["cusums"][columns[:-1]],
            "blocks": cells["blocks"][:, columns[:-1]],
            "huber": cells["huber"][:, columns],
        }
        if self._has_window:
            found["peaks"] = cells["factors"][factor.peaks_start(width) + columns]
        if self._clocks:
            records["clocks"] = _figures(CLOCK, "clock.")
            found["rival_sums"] = cells["rival_sums"][:, triangle]
        for name, figures in records.items():
            found |= zip(figures, cells[name][:, None], strict=True)
        return {name: at.ravel() for name, at in found.items()}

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


def term_lanes(width: int) -> int:
    """Room for the constant, and then for the other terms in whole groups of lanes."""
    return 1 + factor.padded(width - 2)


def new_calibrations(count: int) -> np.ndarray:
    states = np.zeros(count, CALIBRATION)
    states["size"] = states["recent"] = 1
    return states


def flat(array: np.ndarray) -> Floats:
    """A view with one row of 8-byte numbers for each element of the first axis."""
    return array.view("<f8").reshape(len(array), array.itemsize * math.prod(array.shape[1:]) // 8)
