"""Producing whole batches, and ending transactions within a time."""

import contextlib
from typing import Any

from kafka import KafkaProducer, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError
from kafka.producer.producer_batch import ProducerBatch

from livefit_worker.kafka.pack import PackedBatch


def new_producer(**config: Any) -> KafkaProducer:
    producer = KafkaProducer(**config)
    # The setting of this name never gets here, and a deleted topic would come back with defaults.
    producer._metadata.config["allow_auto_create_topics"] = False
    return producer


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
