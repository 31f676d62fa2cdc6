"""Reading several streams in the order of their times."""

import math
import sys
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterator
from typing import Protocol, Self

import numpy as np

from livefit.eventtime import steady
from livefit.jit import Floats, Ints

MOST_PIECES = 4
"""So many of a stream are enough, however few records they have."""


class Run(Protocol):
    """Consecutive records of one stream."""

    def __len__(self) -> int: ...

    def split(self, count: int) -> tuple[Self, Self | None]: ...


class Table(Run, Protocol):
    """A run from which any records can be taken."""

    def take(self, indexes: Ints) -> Self: ...


class _Queue[AnyRun: Run]:
    """One stream's pieces, with their times as given and as made steady."""

    def __init__(self) -> None:
        self.pieces, self.given, self.times = deque[AnyRun](), np.zeros(0), np.zeros(0)

    def pop(self, count: int, most_pieces: int) -> Iterator[tuple[AnyRun, Floats]]:
        while most_pieces and (count or not len(self.pieces[0])):
            piece, rest = self.pieces.popleft().split(count)
            if rest is not None:
                self.pieces.appendleft(rest)
            yield piece, self.times[: len(piece)]
            self.given, self.times = self.given[len(piece) :], self.times[len(piece) :]
            count, most_pieces = count - len(piece), most_pieces - 1


class Merge[Stream: Hashable, AnyRun: Run]:
    """Holds pieces of several streams until they can be given out in order of time."""

    def __init__(self, least_records: int = 0) -> None:
        """It waits to have so many of each stream, or the ends of pieces would cut up every run."""
        self._least_records = least_records
        self._queues: dict[Stream, _Queue[AnyRun]] = defaultdict(_Queue)

    def __bool__(self) -> bool:
        return any(queue.pieces for queue in self._queues.values())

    @property
    def next_times(self) -> dict[Stream, float]:
        return {stream: q.times[0] for stream, q in self._queues.items() if len(q.times)}

    def add(self, stream: Stream, piece: AnyRun, times: Floats) -> None:
        queue = self._queues[stream]
        queue.pieces.append(piece)
        queue.given = np.append(queue.given, times)
        queue.times = steady(queue.given)

    def holds(self, stream: Stream) -> bool:
        return bool(self._queues[stream].pieces)

    def drop(self, stream: Stream) -> None:
        self._queues.pop(stream, None)

    def lacks(self, stream: Stream) -> bool:
        """Whether it needs another piece, which also shows if the last one ended in a wild time."""
        return not self._suffice(list(self._queues[stream].pieces))

    def is_ahead(self, stream: Stream) -> bool:
        """Whether reading it should pause."""
        return self._suffice(list(self._queues[stream].pieces)[:-1])

    def take(self, unread: Collection[Stream]) -> dict[Stream, AnyRun]:
        """As `take_pieces`, with one piece at most of each stream."""
        return {stream: piece for stream, piece, _ in self.take_pieces(unread, 1)}

    def take_pieces(
        self,
        unread: Collection[Stream],
        most_pieces: int,
        most_records: int = sys.maxsize,
        before: float = math.inf,
    ) -> list[tuple[Stream, AnyRun, Floats]]:
        """The next records of each stream that nothing still to come should precede, and times.

        It is empty while it must wait for one of the streams that have `unread` records.
        """
        queues = {stream: queue for stream, queue in self._queues.items() if queue.pieces}
        if not queues or any(map(self.lacks, unread)):
            return []
        usable, heads, reach = dict[Stream, int](), list[Floats](), math.inf
        for stream, queue in queues.items():
            usable[stream] = min(most_pieces, len(queue.pieces) - (stream in unread))
            heads.append(queue.times[: sum(map(len, list(queue.pieces)[: usable[stream]]))])
            if usable[stream] < len(queue.pieces):
                reach = min(reach, heads[-1][-1:].max(initial=-math.inf))
        reach = min(reach, np.nextafter(before, -math.inf))
        heads = [times[: np.searchsorted(times, reach, "right")] for times in heads]
        counts = list(map(len, heads))
        if sum(counts) > most_records:
            heads = [times[:most_records] for times in heads]
            firsts = np.argsort(np.concatenate(heads), kind="stable")[:most_records]
            owners = np.repeat(np.arange(len(heads)), list(map(len, heads)))
            counts = np.bincount(owners[firsts], minlength=len(heads)).tolist()
        return [
            (stream, piece, times)
            for (stream, queue), count in zip(queues.items(), counts, strict=True)
            for piece, times in queue.pop(count, usable[stream])
        ]

    def _suffice(self, pieces: list[AnyRun]) -> bool:
        is_deep = sum(map(len, pieces[:-1])) >= self._least_records
        return len(pieces) >= (2 if is_deep else MOST_PIECES)
