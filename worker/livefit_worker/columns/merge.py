"""Reading several streams in the order of their times."""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from livefit.eventtime import steady
from livefit.jit import Floats, Ints


class Run(Protocol):
    """Consecutive records of one stream."""

    def __len__(self) -> int: ...

    def take(self, indexes: Ints) -> Self: ...

    def split(self, count: int) -> tuple[Self, Self | None]: ...


Stream = TypeVar("Stream", bound=Hashable)
Piece = TypeVar("Piece", bound=Run)


class Merge(Generic[Stream, Piece]):
    """Holds pieces of several streams until they can be given out in order of time."""

    def __init__(self) -> None:
        self._queues: dict[Stream, deque[tuple[Piece, Floats]]] = defaultdict(deque)

    def add(self, stream: Stream, piece: Piece, times: Floats) -> None:
        queue, times = self._queues[stream], steady(times)
        if queue and len(times) and len(earlier := queue[-1][1]):
            earlier[-1] = min(earlier[-1], earlier[-2:-1].max(initial=times[0]))
        queue.append((piece, times))

    def lacks(self, stream: Stream) -> bool:
        """Whether it needs another piece, which also shows if the last one ended in a wild time."""
        return len(self._queues[stream]) < 2

    def is_ahead(self, stream: Stream) -> bool:
        """Whether reading it should pause."""
        return len(self._queues[stream]) > 2

    def take(self, unread: Collection[Stream]) -> dict[Stream, Piece]:
        """The next records of each stream that nothing still to come should precede.

        It is empty while it must wait for one of the streams that have `unread` records.
        """
        heads = {stream: queue[0] for stream, queue in self._queues.items() if queue}
        if not heads or any(map(self.lacks, unread)):
            return {}
        reaches = {stream: times.max(initial=-np.inf) for stream, (_, times) in heads.items()}
        slowest, found = min(reaches, key=reaches.__getitem__), {}
        for stream, (piece, times) in heads.items():
            count = int(np.searchsorted(times, reaches[slowest], "right"))
            if stream == slowest or count:
                found[stream], rest = piece.split(len(piece) if stream == slowest else count)
                self._queues[stream].popleft()
                if rest is not None:
                    self._queues[stream].appendleft((rest, times[count:]))
        return found
