"""All use of kafka-python's private parts.

Its public calls move one record at a time, at 26 µs each. Here it moves whole batches, and still
looks after groups, retries, sequence numbers and transactions.
"""

import contextlib
import io
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.producer.producer_batch import ProducerBatch
from kafka.protocol import parser

from livefit_worker.kafka.pack import PackedBatch
from livefit_worker.kafka.unpack import unpack
from livefit_worker.records import Records

MAX_FETCHES_PER_POLL = 500
IDLE_WAIT_S = 0.05
RECEIVE_BYTES = 1 << 20


class _Frame(io.BytesIO):
    """Stands in for `KafkaBytes`, which zeroes a response and then copies it three times."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __len__(self) -> int:
        return self._size


def _receive_more_at_once(transport: Any) -> tuple[bytes, Exception | None]:
    """The original reads 4,096 bytes at a time. It still deals with every error."""
    with contextlib.suppress(OSError):
        if data := transport._sock.recv(RECEIVE_BYTES):
            return data, None
    return _receive(transport)


def _receive_last_words(transport: Any) -> tuple[bytes, Exception | None]:
    """The original drops what came just before a disconnection, such as why a login failed."""
    data, error = _receive_securely(transport)
    return data, None if data else error


_receive: Callable[[Any], tuple[bytes, Exception | None]] = KafkaTCPTransport._sock_recv
_receive_securely: Callable[[Any], tuple[bytes, Exception | None]] = KafkaSSLTransport._sock_recv
KafkaTCPTransport._sock_recv, KafkaSSLTransport._sock_recv = (
    _receive_more_at_once,
    _receive_last_words,
)
parser.KafkaBytes = _Frame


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
        on_drain: Callable[["_WholeFetch"], None],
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
        self.next_fetch_offset = records.next_offset
        return [records]

    def drain(self) -> None:
        if self:
            self._data = None
            self._on_drain(self)


@contextlib.contextmanager
def connection_failures() -> Iterator[list[Exception]]:
    """A client that cannot connect only says that it timed out. Its log has the causes."""
    failures, logger = list[Exception](), logging.getLogger("kafka.net.manager")

    def keep(record: logging.LogRecord) -> bool:
        failures.extend(part for part in record.args or () if isinstance(part, Exception))
        return False

    logger.addFilter(keep)
    logger.setLevel(logging.WARNING)
    try:
        yield failures
    finally:
        logger.setLevel(logging.NOTSET)
        logger.removeFilter(keep)


def join_group(consumer: KafkaConsumer, timeout_s: float) -> bool:
    """Wait for a stable group, and no longer: `poll` would go on to wait for records."""
    return bool(consumer._coordinator.poll(timeout_ms=timeout_s * 1000))


def must_rejoin(consumer: KafkaConsumer) -> bool:
    return bool(consumer._coordinator.need_rejoin())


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


class _FinishedRecords:
    """Stands in for the `MemoryRecordsBuilder` of a `ProducerBatch`."""

    producer_id = producer_epoch = base_sequence = -1

    def __init__(self, batch: PackedBatch) -> None:
        self._batch = batch

    def set_producer_state(self, producer_id: int, epoch: int, sequence: int, txn: bool) -> None:
        self.producer_id, self.producer_epoch, self.base_sequence = producer_id, epoch, sequence
        self._batch.sign(producer_id, epoch, sequence, txn)

    def buffer(self) -> bytes:
        return bytes(self._batch.data)

    def size_in_bytes(self) -> int:
        return len(self._batch.data)

    def next_offset(self) -> int:
        return self._batch.count

    def is_full(self) -> bool:
        return True

    def append(self, *record: object) -> None:
        return None

    def close(self) -> None:
        pass


class Delivery:
    """A batch, queued on a producer. A transactional one must have an open transaction."""

    def __init__(self, producer: KafkaProducer, to: TopicPartition, batch: PackedBatch) -> None:
        producer.partitions_for(to.topic)
        if producer.config["transactional_id"]:
            producer._transaction_manager.maybe_add_partition_to_transaction(to)
        queued, accumulator = ProducerBatch(to, _FinishedRecords(batch)), producer._accumulator
        with accumulator._tp_lock(to):
            accumulator._batches[to].append(queued)
            accumulator._incomplete.add(queued)
        producer._sender.wakeup()
        self._future = queued.produce_future

    def confirm(self, timeout_s: float) -> None:
        if not self._future.wait(timeout_s):
            raise KafkaTimeoutError(f"no answer from {self._future.topic_partition.topic}")
        # The future succeeds even when the batch fails: the error is in its value.
        _, _, error_of_record = self._future.value
        if error_of_record is not None:
            raise error_of_record(0)


def send_offsets(producer: KafkaProducer, offsets: Any, group: Any, timeout_s: float) -> None:
    result = producer._transaction_manager.send_offsets_to_transaction(offsets, group)
    _wait(producer, result, timeout_s)


def commit_transaction(producer: KafkaProducer, timeout_s: float) -> None:
    _wait(producer, producer._transaction_manager.begin_commit(), timeout_s)


def abort_transaction(producer: KafkaProducer, timeout_s: float) -> None:
    _wait(producer, producer._transaction_manager.begin_abort(), timeout_s)


def _wait(producer: KafkaProducer, result: Any, timeout_s: float) -> None:
    """The public calls do just this, but wait for ever."""
    producer._sender.wakeup()
    if not result.wait(timeout_ms=timeout_s * 1000):
        raise KafkaTimeoutError("no answer from the transaction coordinator")


def drop(producer: KafkaProducer) -> None:
    """Close at once. `close` alone first waits for every queued batch."""
    producer._sender.force_close()
    with contextlib.suppress(KafkaError):
        producer.close(timeout=1)
