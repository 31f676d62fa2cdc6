"""Fetched records in the order in which they are handled: a join's two topics go by their times."""

import itertools
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

from kafka import TopicPartition

from livefit_worker.columns.merge import Merge
from livefit_worker.columns.records import Records
from livefit_worker.kafka.group import GroupMember
from livefit_worker.pipeline import sent_times
from livefit_worker.runtime.piece import Piece, decode
from livefit_worker.serde.record_decoder import RecordDecoder

PIECES_AHEAD = 2
BACKLOG_OFFSETS = 10_000
"""A shorter lag may be an open transaction, for which the other topic should not wait."""


class InputQueue:
    """Fetches the assigned partitions, and decodes their next records on a second thread."""

    def __init__(
        self,
        group: GroupMember,
        topics: list[str],
        ends: dict[TopicPartition, int],
        decoders: list[RecordDecoder],
    ) -> None:
        """Up to `ends`, the topics are known to have records that can be read."""
        self._group, self._topics, self._ends = group, topics, ends
        self._merges: dict[int, Merge[TopicPartition, Records]] = defaultdict(Merge)
        self._fetched, self._paused = dict[TopicPartition, int](), set[TopicPartition]()
        self._decoders, self._thread = decoders, ThreadPoolExecutor(1)
        self._ready: deque[tuple[int, list[Records | None]]] = deque()
        self._decoding: deque[Future[Piece]] = deque()  # the first of those that are ready

    def __len__(self) -> int:
        return len(self._ready)

    def take(self) -> Piece:
        piece = self.peek()
        self._decoding.popleft()
        self._ready.popleft()
        return piece

    def peek(self) -> Piece:
        """The following pieces are decoded meanwhile. After an error, the same piece is next."""
        for fetched in itertools.islice(self._ready, len(self._decoding), 1 + PIECES_AHEAD):
            self._decoding.append(self._thread.submit(decode, self._decoders, *fetched))
        try:
            return self._decoding[0].result()
        except BaseException:
            wait(self._decoding)
            self._decoding.clear()
            raise

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def start(self, tp: TopicPartition, offset: int) -> None:
        self._fetched[tp] = offset
        self._group.resume(tp, offset)

    @property
    def has_backlog(self) -> bool:
        return any(self._group.lag(*at) > BACKLOG_OFFSETS for at in self._fetched.items())

    def is_idle(self, partition: int) -> bool:
        return not (self._ready or self._unread(partition))

    @property
    def waiting(self) -> set[int]:
        """The partitions that have pieces here."""
        return {partition for partition, _ in self._ready}

    def unread(self, is_behind: bool) -> set[int]:
        """The partitions that have more to fetch. For a worker that is behind, any lag counts."""
        least = 0 if is_behind else BACKLOG_OFFSETS
        return {tp.partition for tp in self._fetched if self._is_unread(tp, least)}

    def poll(self, timeout_s: float, most_records: int, held: Collection[int] = ()) -> None:
        """Fetch for all partitions but those that are `held`."""
        for tp in self._fetched:
            is_ahead = tp.partition in self._merges and self._merges[tp.partition].is_ahead(tp)
            if (is_ahead or tp.partition in held) != (tp in self._paused):
                self._paused ^= {tp}
                self._group.hold(tp, tp in self._paused)
        for tp, records in self._group.poll(timeout_s, self.has_backlog):
            self._fetched[tp] = records.next_offset
            for piece in _pieces(records, most_records):
                if len(self._topics) == 1:
                    self._ready.append((tp.partition, [piece]))
                else:
                    self._merges[tp.partition].add(tp, piece, sent_times(piece.timestamps))
        for partition, merge in self._merges.items():
            tps = [TopicPartition(topic, partition) for topic in self._topics]
            while found := merge.take(self._unread(partition)):
                self._ready.append((partition, [found.get(tp) for tp in tps]))

    def _unread(self, partition: int) -> list[TopicPartition]:
        tps = (TopicPartition(topic, partition) for topic in self._topics)
        return [tp for tp in tps if self._is_unread(tp, BACKLOG_OFFSETS)]

    def _is_unread(self, tp: TopicPartition, least_lag: int) -> bool:
        offset = self._fetched[tp]
        return offset < self._ends[tp] or self._group.lag(tp, offset) > least_lag


def _pieces(records: Records | None, size: int) -> Iterator[Records]:
    while records is not None:
        piece, records = records.split(size)
        yield piece
