"""A worker's place in its consumer group."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from kafka import ConsumerRebalanceListener, TopicPartition

from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.internals import join_group
from livefit_worker.kafka.unpack import Records

log = logging.getLogger(__name__)

JOIN_WAIT_S = 1
NOTICE_INTERVAL_S = 15


class Assignment(NamedTuple):
    partitions: list[int]
    generation: Any
    """The group's metadata as of the assignment. The broker refuses commits once it is stale."""


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """New partitions arrive paused. The `on_` methods run on the client's I/O thread."""

    def __init__(
        self, cluster: Cluster, group: str, topic: str, failover_s: float, stop: threading.Event
    ) -> None:
        self.assignment: Assignment | None = None
        self.on_wait: Callable[[], None] = lambda: None
        self._topic, self._stop = topic, stop
        self._consumer = cluster.consumer(
            group_id=group,
            session_timeout_ms=round(failover_s * 1000),
            heartbeat_interval_ms=min(1000, round(failover_s * 250)),
        )
        self._consumer.subscribe([topic], listener=self)
        self._consumer.partitions_for_topic(topic)  # or the first assignment may be empty

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self.assignment = None

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self.pause()
        for partition in assigned:
            self._consumer.seek(partition, 0)  # until the state says where
        numbers = sorted(partition.partition for partition in assigned)
        self.assignment = Assignment(numbers, self._consumer.group_metadata())

    def join(self) -> None:
        """Return once the group is stable, or the worker is told to stop.

        kafka-python throws away a join that completes while nobody waits for it.
        """
        noticed = time.monotonic()
        while not join_group(self._consumer, JOIN_WAIT_S) and not self._stop.is_set():
            self.on_wait()
            if time.monotonic() - noticed > NOTICE_INTERVAL_S:
                noticed = time.monotonic()
                log.warning("still waiting for the consumer group: is the broker up?")

    def poll(self, timeout_s: float) -> list[tuple[int, Records]]:
        fetched = self._consumer.poll(timeout_s * 1000)
        if not fetched:
            self.join()
        return [(tp.partition, records) for tp, fetches in fetched.items() for records in fetches]

    def lag(self, partition: int, offset: int) -> int:
        """As of the last fetch."""
        end: int = self._consumer.highwater(TopicPartition(self._topic, partition)) or 0
        return max(end - offset, 0)

    def pause(self) -> None:
        self._consumer.pause(*self._consumer.assignment())

    def resume(self, partition: int, offset: int) -> None:
        self._consumer.seek(TopicPartition(self._topic, partition), offset)
        self._consumer.resume(TopicPartition(self._topic, partition))

    def close(self) -> None:
        self._consumer.close(timeout_ms=2_000)
