"""Reading partitions outside any consumer group."""

import time
from collections.abc import Iterable, Iterator
from typing import Self

from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError

from livefit_worker.columns.records import Records
from livefit_worker.kafka.cluster import EARLIEST, FETCH_BYTES, LATEST, Cluster

POLL_MS = 100
MAX_STALL_S = 300
"""Another producer's open transaction holds a reader back until it ends or times out."""


class Reader:
    """Reads from `starts`, or the beginning. It has caught up at the ends that it started with."""

    def __init__(
        self,
        cluster: Cluster,
        partitions: list[TopicPartition],
        starts: dict[int, int] | None = None,
        fetch_bytes: int = FETCH_BYTES,
        ends: dict[int, int] | None = None,
    ) -> None:
        self._cluster, self._partitions, self._paused = cluster, partitions, set[TopicPartition]()
        self.ends = ends or cluster.offsets(partitions, LATEST)
        self.positions = {
            number: max(earliest, (starts or {}).get(number, 0))
            for number, earliest in cluster.offsets(partitions, EARLIEST).items()
        }
        self._advanced = time.monotonic()
        self._consumer = cluster.consumer(fetch_bytes, fetch_max_wait_ms=POLL_MS)
        self._consumer.assign(partitions)
        for partition in partitions:
            self._consumer.seek(partition, self.positions[partition.partition])

    @property
    def behind(self) -> list[int]:
        # By position, not by the last record: a log may end in a transaction marker.
        return [number for number, end in self.ends.items() if self.positions[number] < end]

    @property
    def caught_up(self) -> bool:
        return not self.behind

    def poll(self, timeout_ms: int = POLL_MS) -> Iterator[tuple[int, Records]]:
        for partition, fetches in self._consumer.poll(timeout_ms).items():
            self._advanced = time.monotonic()
            for records in fetches:
                self.positions[partition.partition] = records.next_offset
                yield partition.partition, records
        if not self.caught_up and time.monotonic() - self._advanced > MAX_STALL_S:
            raise KafkaTimeoutError(f"nothing could be read for {MAX_STALL_S} s")

    def to_end(self) -> Iterator[tuple[int, Records]]:
        while not self.caught_up:
            yield from self.poll()

    def skip_to(self, offsets: dict[int, int]) -> None:
        """Move forward, never back."""
        for tp in self._partitions:
            if (offset := offsets.get(tp.partition, 0)) > self.positions[tp.partition]:
                self.seek(tp, offset)

    def seek(self, tp: TopicPartition, offset: int) -> None:
        self.positions[tp.partition] = offset
        self._consumer.seek(tp, offset)

    def close(self) -> None:
        self._consumer.close()

    def pause_only(self, partitions: Iterable[TopicPartition]) -> None:
        """Pause these partitions and resume all others."""
        self._paused = set(partitions)
        self._consumer.resume(*set(self._partitions) - self._paused)
        self._consumer.pause(*self._paused)

    def move_ends(self, stable: bool = False) -> None:
        """Make the present the end of each partition that is not paused."""
        self.ends = self._cluster.offsets(set(self._partitions) - self._paused, LATEST, stable)
        self._advanced = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
