"""Fetched records in the order in which they are handled: a join's two topics go by their times."""

import itertools
from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from kafka import TopicPartition

from livefit_worker.columns.batch import Batch
from livefit_worker.columns.merge import Merge
from livefit_worker.columns.records import Records
from livefit_worker.kafka.group import GroupMember
from livefit_worker.serde.record_decoder import RecordDecoder, without_tombstones

PIECES_AHEAD = 2
BACKLOG_OFFSETS = 10_000
"""A shorter lag may be an open transaction, for which the other topic should not wait."""


class Decoded(NamedTuple):
    """A partition's next records. Each list has an entry for each topic."""

    partition: int
    fetched: list[Records | None]
    kept: list[Records | None]  # without the tombstones
    batches: list[Batch | None]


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
        self._fetched: dict[TopicPartition, int] = {}
        self._decoders, self._thread = decoders, ThreadPoolExecutor(1)
        self._ready: deque[tuple[int, list[Records | None]]] = deque()
        self._decoding: deque[Future[Decoded]] = deque()  # the first of those that are ready

    def __len__(self) -> int:
        return len(self._ready)

    def take(self) -> Decoded:
        decoded = self.peek()
        self._decoding.popleft()
        self._ready.popleft()
        return decoded

    def peek(self) -> Decoded:
        """The following pieces are decoded meanwhile. After an error, the same piece is next."""
        for piece in itertools.islice(self._ready, len(self._decoding), 1 + PIECES_AHEAD):
            self._decoding.append(self._thread.submit(self._decode, *piece))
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

    def poll(self, timeout_s: float, most_records: int) -> None:
        for tp, records in self._group.poll(timeout_s, self.has_backlog):
            self._fetched[tp] = records.next_offset
            for piece in _pieces(records, most_records):
                if len(self._topics) == 1:
                    self._ready.append((tp.partition, [piece]))
                else:
                    self._merges[tp.partition].add(tp, piece, piece.timestamps / 1000)
        for partition, merge in self._merges.items():
            tps = [TopicPartition(topic, partition) for topic in self._topics]
            while found := merge.take(self._unread(partition)):
                self._ready.append((partition, [found.get(tp) for tp in tps]))
            for tp in tps:
                self._group.hold(tp, merge.is_ahead(tp))

    def _decode(self, partition: int, fetched: list[Records | None]) -> Decoded:
        kept = [records and without_tombstones(records) for records in fetched]
        batches = [
            decoder.decode_records(records, partition) if records else None
            for decoder, records in zip(self._decoders, kept, strict=True)
        ]
        return Decoded(partition, fetched, kept, batches)

    def _unread(self, partition: int) -> list[TopicPartition]:
        tps = (TopicPartition(topic, partition) for topic in self._topics)
        return [
            tp
            for tp in tps
            if (offset := self._fetched[tp]) < self._ends[tp]
            or self._group.lag(tp, offset) > BACKLOG_OFFSETS
        ]


def _pieces(records: Records | None, size: int) -> Iterator[Records]:
    while records is not None:
        piece, records = records.split(size)
        yield piece
