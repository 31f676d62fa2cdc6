"""Taking a worker's partitions in the order of their times, where a model may span them."""

import math
import sys
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from livefit.design import times
from livefit.jit import Floats, Ints
from livefit_worker.columns.merge import Merge
from livefit_worker.runtime.budget import MOST_RECORDS_IN_A_MERGED_STEP
from livefit_worker.runtime.input import InputQueue
from livefit_worker.runtime.piece import Piece
from livefit_worker.runtime.state import Definition, Progress
from livefit_worker.settings.fields import MESSAGE_TIME

MAX_WAIT_S = 5
"""For a partition that has records and gives none, as behind an open transaction."""
LEAST_RECORDS = 4_000
"""Of each partition in a step, since each part of one has a cost of its own."""
BURST_ROWS, BURST_S = 100, 10
"""So many rows at once, whose middle half spans so long, are a backlog, however short."""


class TimeOrder:
    """Holds decoded pieces until no partition can still have anything earlier.

    Until the worker has caught up, it also says which partitions are ahead of those pieces.
    """

    def __init__(
        self, definition: Definition, queue: InputQueue, own: Mapping[int, Progress]
    ) -> None:
        self._queue, self._own = queue, own
        self._is_joined, self._field = bool(definition.labels_topic), definition.model.time
        least = min(LEAST_RECORDS, MOST_RECORDS_IN_A_MERGED_STEP // max(len(own), 1))
        self._merge = Merge[int, Piece](0 if self._is_joined else least)
        self._leading = self._reached(after=-math.inf)
        """Those that have got ahead, as under another worker, until the others reach them."""
        self._stalled, self._moved = set[int](), time.monotonic()
        self.is_behind, self.time, self.must_wait = True, -math.inf, True

    def __bool__(self) -> bool:
        return any(map(self._merge.holds, self._own))

    @property
    def held(self) -> list[int]:
        """The partitions of which it has enough for now."""
        return list(filter(self._merge.is_ahead, self._own)) if self else []

    @property
    def is_ready(self) -> bool:
        if not self:
            return False
        if time.monotonic() - self._moved > MAX_WAIT_S:
            self._stalled |= set(filter(self._merge.lacks, self._awaited)) - self._queue.waiting
        return not any(map(self._merge.lacks, self._awaited))

    @property
    def unread(self) -> set[int]:
        return self._queue.unread(self.is_behind) - self._stalled

    @property
    def _awaited(self) -> set[int]:
        queue = self._queue
        return self.unread | queue.waiting if self.must_wait else set()

    def note_lag(self) -> None:
        queue = self._queue
        is_drained = not (self or len(queue) or self.unread)
        self.is_behind = queue.has_backlog or (self.is_behind and not is_drained)

    def lacks(self, partition: int) -> bool:
        return self._merge.lacks(partition)

    def drop(self, partitions: Iterable[int]) -> None:
        for partition in partitions:
            self._merge.drop(partition)

    def add(self, piece: Piece) -> None:
        self._merge.add(piece.partition, piece, moments := self._times_of(piece))
        if len(moments) >= BURST_ROWS:
            early, late = moments[len(moments) // 4], moments[-len(moments) // 4]
            if late - early > BURST_S:
                self.is_behind = True
                self._leading |= self._reached(after=early + BURST_S)
        self._stalled.discard(piece.partition)
        self._moved = time.monotonic()

    def take(self, most_records: int, remote: Mapping[int, float], others: set[int]) -> list[Piece]:
        """The next pieces, with their times. They stop short of any partition that is ahead.

        `others` are other workers' partitions of which more pieces will be added.
        """
        firsts, self._moved = self._merge.next_times, time.monotonic()
        self.time = min(firsts.values(), default=self.time)
        leading = ((p, min(at, firsts.get(p, at))) for p, at in self._leading.items())
        self._leading = {p: at for p, at in leading if at > self.time}
        before = min(self.ahead(remote).values(), default=math.inf)
        most_pieces = 1 if self._is_joined else sys.maxsize
        found = self._merge.take_pieces(self._awaited | others, most_pieces, most_records, before)
        return [replace(piece, times=moments) for _, piece, moments in found]

    def home_for(self, taken: list[Piece]) -> int:
        """One of the worker's partitions that is not ahead, and has no row to come before these."""
        later = (self._merge.next_times.keys() & self._own.keys()) - self._leading.keys()
        return min(later) if later else max(taken, key=lambda piece: piece.last_time).partition

    def ahead(self, remote: Mapping[int, float]) -> dict[int, float]:
        """The partitions that have learnt rows from after the pieces last taken, and how far."""
        reached = {**remote, **self._leading} if self.is_behind else {}
        return {partition: at for partition, at in reached.items() if at > self.time}

    def _reached(self, after: float) -> dict[int, float]:
        found = ((partition, done.time) for partition, done in self._own.items())
        return {partition: at for partition, at in found if at is not None and at > after}

    def _times_of(self, piece: Piece) -> Floats:
        if self._is_joined:
            return np.concatenate(piece.sent_times)[piece.order]
        if not ((rows := piece.rows.batch) and (records := piece.rows.kept)):
            return np.zeros(0)
        if self._field in (None, MESSAGE_TIME):
            return _spread(records.timestamps)
        return times.seconds(str(self._field), rows.columns[str(self._field)], {})


def _spread(timestamps_ms: Ints) -> Floats:
    """Records of one millisecond are spread over it, so that partitions take turns there too."""
    firsts = np.flatnonzero(np.diff(timestamps_ms, prepend=-2))
    sizes = np.diff(firsts, append=len(timestamps_ms))
    shares = (np.arange(len(timestamps_ms)) - firsts.repeat(sizes)) / sizes.repeat(sizes)
    return np.asarray((timestamps_ms + shares) / 1000)
