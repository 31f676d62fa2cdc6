"""The rows that go into one step of the engine, and what the step did with them."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from livefit import results as out
from livefit.alarms import Alarm
from livefit.eventtime import interleaved
from livefit.jit import Floats, Ints


class Published(NamedTuple):
    """Where a join keeps the results that were published for its rows, until their labels come."""

    recall: Callable[[Ints], tuple[Floats, Ints]]
    """For some rows: those results, and which of the same rows publishes for each, or -1."""
    keep: Callable[[Ints, Floats], None]


@dataclass
class Step:
    """What became of a batch. Every row is either accepted, with one result, or a reject."""

    accepted: Ints  # indexes into the batch
    results: Floats  # see livefit.results
    rejects: dict[int, str]
    learnt: int = 0
    unlearnt: Counter[str] = field(default_factory=Counter)
    """By `livefit.results.UNLEARNT`. A count is negative when it corrects earlier steps."""
    expired: int = 0
    alarms: list[Alarm] = field(default_factory=list)
    lacking: dict[str, np.ndarray] = field(default_factory=dict)
    """For each field that some rows have no value for, a mask of those rows."""
    is_repeatable: bool = True
    """Whether these rows and their partition's own shards decided it all."""
    is_combined: bool = False
    """Whether any of them went into the shards of another partition, its part's `home`."""

    def count(self, awaits_labels: bool) -> None:
        """A row that awaits its label is counted when that comes."""
        results = self.results
        self.learnt = int(results[out.LEARNT].sum())
        if not results[out.LEARNING : out.SIZE].any():
            return
        learning = results[out.LEARNING].astype(int)
        if awaits_labels:
            is_waiting = np.isnan(results[out.ACTUAL])
            results[out.LEARNING, learning == out.NO_TARGET] = out.AWAITS_LABEL
            learning = learning[~is_waiting]
        counts = np.bincount(learning, minlength=len(out.LEARNINGS))
        counts[[out.TOO_OLD, out.WILD_TIME]] = results[[out.LATE, out.WILD]].sum(axis=1)
        self.unlearnt.update(
            {why: int(n) for why, n in zip(out.UNLEARNT, counts[1:], strict=False) if n}
        )


@dataclass
class Part:
    """Some rows of one partition, read into values (`livefit.design.inputs`)."""

    values: Floats
    texts: list[str]
    keys: pl.Series | None
    rejects: dict[int, str] = field(default_factory=dict)
    lacking: dict[str, np.ndarray] = field(default_factory=dict)
    published: Published | None = None
    """Rows that have this are those of a join, and have their lags already."""
    partition: int = 0
    home: int | None = None
    """The partition into whose shards to combine the rows of keys that span partitions."""
    others_watermark: float = math.inf
    """Keys expire only up to the watermark of the other partitions."""
    times: Floats | None = None
    """By which the rows of several parts are taken in turn."""
    sent: Floats | None = None
    """When each row was sent, if that is known."""
    time_cells: Any = None
    """The rows' times as they came. Unless the model needs them, only an alarm's is read."""


class Merged:
    """The sound rows of some parts, end to end, and the order in which to take them."""

    def __init__(self, parts: list[Part], categories: list[int]) -> None:
        """`categories` are the rows of the values that index the texts."""
        self.parts, self.texts = parts, list[str]()
        self.combined = [False] * len(parts)
        self.sound = [_sound_rows(part) for part in parts]
        self.starts = [0, *itertools.accumulate(map(len, self.sound))]
        self.count, self.keys, tables = self.starts[-1], list[pl.Series | None](), []
        for part, sound in zip(parts, self.sound, strict=True):
            tables.append(part.values.take(sound, axis=1) if part.rejects else part.values)
            self.keys.append(
                part.keys[sound] if part.rejects and part.keys is not None else part.keys
            )
            if self.texts:
                tables[-1][categories] += len(self.texts)
            self.texts += part.texts
        self.values = tables[0] if len(parts) == 1 else np.hstack(tables)
        self.order = self.places = np.arange(self.count)
        """Indexes into `values`, and the place of each of those in the order."""
        if len(parts) > 1:
            self.order = interleaved(*self.of_sound_rows([part.times for part in parts]))
            self.places[self.order] = np.arange(self.count)

    def of_sound_rows(self, columns: list[Floats | None]) -> list[Floats]:
        """Given a column for each part. An absent one is NaN."""
        pairs = zip(columns, self.sound, strict=True)
        return [np.full(len(sound), np.nan) if c is None else c[sound] for c, sound in pairs]

    def stretches(self, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        """For a stretch of the order: each part's number, and its first and end in `values`."""
        for number, (first, last) in enumerate(itertools.pairwise(self.starts)):
            a, b = self.places[first:last].searchsorted((start, end)).tolist()
            if a < b:
                yield number, first + a, first + b

    def time_cell(self, index: int) -> Any:
        """That of a row of `values`, as a column of one; or None."""
        number = bisect.bisect_right(self.starts, index) - 1
        cells, row = self.parts[number].time_cells, self.sound[number][index - self.starts[number]]
        return None if cells is None else cells[row : row + 1]

    def recall(self, indexes: Ints, results: Floats) -> tuple[Floats, Ints]:
        """As `Published.recall`, for the rows of all parts."""
        found, origins = np.empty_like(results), np.arange(len(indexes))
        for published, its, rows in self._joined(indexes):
            found[:, its], own = published.recall(rows)
            origins[its] = np.where(own < 0, -1, its[own])
        return found, origins

    def keep(self, indexes: Ints, results: Floats) -> None:
        for published, its, rows in self._joined(indexes):
            published.keep(rows, results[:, its])

    def _joined(self, indexes: Ints) -> Iterator[tuple[Published, Ints, Ints]]:
        """For each part of a join: which of these rows are its own, and their numbers in it."""
        for part, sound, first in zip(self.parts, self.sound, self.starts, strict=False):
            its = np.flatnonzero((first <= indexes) & (indexes < first + len(sound)))
            if part.published and len(its):
                yield part.published, its, sound[indexes[its] - first]

    def steps(self, results: Floats, rejects: dict[int, str], alarms: list[Alarm]) -> list[Step]:
        """A step for each part, given all of those by the indexes of `values`."""
        steps = []
        for part, sound, first in zip(self.parts, self.sound, self.starts, strict=False):
            step = Step(
                sound, results[:, first : first + len(sound)], part.rejects, lacking=part.lacking
            )
            if own := [i - first for i in rejects if first <= i < first + len(sound)]:
                step.rejects = part.rejects | {int(sound[i]): rejects[first + i] for i in own}
                step.accepted, step.results = np.delete(sound, own), np.delete(step.results, own, 1)
            step.rejects = dict(sorted(step.rejects.items()))
            its = (alarm for alarm in alarms if first <= alarm.row < first + len(sound))
            step.alarms = [alarm._replace(row=int(sound[alarm.row - first])) for alarm in its]
            steps.append(step)
        for step, is_combined in zip(steps, self.combined, strict=True):
            step.is_combined = is_combined
        return steps


def _sound_rows(part: Part) -> Ints:
    rows = np.arange(part.values.shape[1])
    return np.delete(rows, list(part.rejects)) if part.rejects else rows
