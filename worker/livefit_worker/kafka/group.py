"""A worker's membership of its consumer group."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.errors import RebalanceInProgressError

from livefit_worker.columns.records import Records
from livefit_worker.kafka import internals
from livefit_worker.kafka.cluster import FETCH_BYTES, FETCH_BYTES_PER_PARTITION, Cluster

log = logging.getLogger(__name__)

JOIN_WAIT_S = 1
OFFSETS_WAIT_S = 10
NOTICE_INTERVAL_S = 15


class Assignment(NamedTuple):
    """The partitions that the group has given to this member."""

    partitions: list[int]
    generation: Any
    """The group's metadata as of the assignment. The broker refuses commits once it is stale."""

    def follows(self, earlier: Assignment) -> bool:
        """If so, nobody else can have had a partition that is in both."""
        now, then = self.generation, earlier.generation
        return bool((now.member_id, now.generation_id) == (then.member_id, then.generation_id + 1))


class GroupMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """Joins the group and fetches. Partitions arrive paused; `on_` methods run on an I/O thread."""

    def __init__(
        self,
        cluster: Cluster,
        group: str,
        topics: list[str],
        failover_s: float,
        stop: threading.Event,
    ) -> None:
        self._assignment: Assignment | None = None
        self.on_wait: Callable[[], None] = lambda: None
        self._stop = stop
        self._consumer = cluster.consumer(
            group_id=group,
            session_timeout_ms=round(failover_s * 1000),
            heartbeat_interval_ms=min(1000, round(failover_s * 250)),
            # The only one that keeps equal partition numbers of two topics together.
            partition_assignment_strategy=[RangePartitionAssignor],
        )
        self._consumer.subscribe(topics, listener=self)
        for topic in topics:
            self._consumer.partitions_for_topic(topic)  # or the first assignment may be empty

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._assignment = None

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._pause()
        for partition in assigned:
            self._consumer.seek(partition, 0)  # until the state says where
        numbers = sorted({partition.partition for partition in assigned})
        self._assignment = Assignment(numbers, self._consumer.group_metadata())

    @property
    def must_rejoin(self) -> bool:
        """The group waits for this member, which may commit before it answers."""
        return internals.must_rejoin(self._consumer)

    def join(self) -> Assignment | None:
        """Return once the group is stable; or with None, once the worker is told to stop.

        kafka-python throws away a join that completes while nobody waits for it.
        """
        noticed = time.monotonic()
        while not internals.join_group(self._consumer, JOIN_WAIT_S):
            if self._stop.is_set():
                return None
            self.on_wait()
            if time.monotonic() - noticed > NOTICE_INTERVAL_S:
                noticed = time.monotonic()
                log.warning("still waiting for the consumer group: is the broker up?")
        self._pause()
        return self._assignment

    def poll(self, timeout_s: float, read_ahead: bool) -> list[tuple[TopicPartition, Records]]:
        fetched = internals.fetch(self._consumer, timeout_s, read_ahead)
        return [(tp, records) for tp, fetches in fetched.items() for records in fetches]

    def stay(self) -> None:
        """Say that this member is alive, while it does not poll."""
        internals.note_poll(self._consumer)

    def committed(self, tps: list[TopicPartition]) -> dict[TopicPartition, OffsetAndMetadata]:
        """The group's offsets, for those of these partitions that have one."""
        return internals.committed_offsets(self._consumer, tps, OFFSETS_WAIT_S)

    def lag(self, tp: TopicPartition, offset: int) -> int:
        """As of the last fetch."""
        end: int = self._consumer.highwater(tp) or 0
        return max(end - offset, 0)

    def resume(self, tp: TopicPartition, offset: int) -> None:
        if tp not in self._consumer.assignment():
            raise RebalanceInProgressError(f"{tp.topic} was not assigned alike")
        self._consumer.seek(tp, offset)
        self._consumer.resume(tp)

    def share_fetches(self, partitions: int) -> None:
        """Fetch so little of each that a few fetches of so many partitions fit in memory."""
        size = min(max(2 * FETCH_BYTES // partitions, 1 << 20), FETCH_BYTES_PER_PARTITION)
        internals.set_partition_fetch_bytes(self._consumer, size)

    def hold(self, tp: TopicPartition, is_held: bool) -> None:
        (self._consumer.pause if is_held else self._consumer.resume)(tp)

    def close(self) -> None:
        self._consumer.close(timeout_ms=2_000)

    def _pause(self) -> None:
        self._consumer.pause(*self._consumer.assignment())
