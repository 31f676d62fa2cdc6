"""Fetching whole batches, and choosing when to rejoin the group."""

import time
from collections.abc import Callable
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition

from livefit_worker.columns.records import Records
from livefit_worker.kafka.unpack import unpack

MAX_FETCHES_PER_POLL = 500
IDLE_WAIT_S = 0.05


def batch_consumer(**config: Any) -> KafkaConsumer:
    """A `read_committed` consumer whose `poll` gives lists of `Records`."""
    consumer = KafkaConsumer(isolation_level="read_committed", enable_auto_commit=False, **config)
    consumer._fetcher.PartitionRecords = _WholeFetch
    # The setting of this name never gets here, and a deleted topic would come back with defaults.
    consumer._cluster.config["allow_auto_create_topics"] = False
    return consumer


class _WholeFetch:
    """Stands in for the fetcher's `PartitionRecords`."""

    def __init__(
        self,
        fetch_offset: int,
        partition: TopicPartition,
        records: Any,
        aborted_transactions: list[Any] | None,
        on_drain: Callable[[_WholeFetch], None],
        **unused: Any,
    ) -> None:
        self.topic_partition, self.next_fetch_offset = partition, fetch_offset
        self.leader_epoch = -1
        self._data: bytes | None = bytes(records._buffer)
        self.bytes_read = len(self._data)
        self._aborted = [(t.first_offset, t.producer_id) for t in aborted_transactions or ()]
        self._on_drain = on_drain

    def __bool__(self) -> bool:
        return self._data is not None

    def take(self, limit: int) -> list[Records]:
        data = self._data
        self.drain()
        if not data:
            return []
        records, self.leader_epoch = unpack(data, self.next_fetch_offset, self._aborted)
        self.next_fetch_offset, records.leader_epoch = records.next_offset, self.leader_epoch
        return [records]

    def drain(self) -> None:
        if self:
            self._data = None
            self._on_drain(self)


def join_group(consumer: KafkaConsumer, timeout_s: float) -> bool:
    """Wait for a stable group, and no longer: `poll` would go on to wait for records."""
    return bool(consumer._coordinator.poll(timeout_ms=timeout_s * 1000))


def committed_offsets(
    consumer: KafkaConsumer, tps: list[TopicPartition], timeout_s: float
) -> dict[TopicPartition, OffsetAndMetadata]:
    """`committed` for many partitions. Unlike the admin client, it waits for open transactions."""
    return dict(consumer._coordinator.fetch_committed_offsets(tps, timeout_ms=timeout_s * 1000))


def must_rejoin(consumer: KafkaConsumer) -> bool:
    return bool(consumer._coordinator.need_rejoin())


def set_partition_fetch_bytes(consumer: KafkaConsumer, size: int) -> None:
    consumer._fetcher.config["max_partition_fetch_bytes"] = size


def note_poll(consumer: KafkaConsumer) -> None:
    consumer._coordinator.poll_heartbeat()


def fetch(
    consumer: KafkaConsumer, timeout_s: float, read_ahead: bool
) -> dict[TopicPartition, list[Records]]:
    """`poll`, except that it never rejoins the group: there may be work to commit first.

    A fetch that is made ahead is no use on a live stream: it comes back at once, nearly empty.
    """
    coordinator, fetcher = consumer._coordinator, consumer._fetcher
    if coordinator.coordinator_unknown():
        coordinator.ensure_coordinator_ready(timeout_ms=timeout_s * 1000)
    coordinator.poll_heartbeat()
    fetcher.reset_offsets_if_needed()
    fetcher.maybe_validate_positions()
    fetcher.validate_offsets_if_needed()
    if not read_ahead and (records := fetcher.fetched_records(MAX_FETCHES_PER_POLL)[0]):
        return dict(records)
    records, is_idle = fetcher.fetch_records(MAX_FETCHES_PER_POLL, timeout_ms=timeout_s * 1000)
    if is_idle:
        time.sleep(min(timeout_s, IDLE_WAIT_S))
    elif read_ahead:
        fetcher.send_fetches()
    return dict(records)
