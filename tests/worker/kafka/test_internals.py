"""Whole batches through kafka-python and a real broker. These fail if the library changes."""

import contextlib
import threading
import time

import pytest
from kafka import KafkaProducer, OffsetAndMetadata
from kafka.errors import KafkaError

from livefit_worker.columns.binary import BinaryArray
from livefit_worker.kafka.group import GroupMember
from livefit_worker.kafka.producer import Transactions
from livefit_worker.kafka.reader import Reader
from livefit_worker.kafka.topics import OutputTopic

COMPRESSIONS = ["gzip", "snappy", "lz4", "zstd"]
VALUES = [b"%d" % i * 50 for i in range(3000)] + [b"", None]


def read_back(cluster, stream):
    with Reader(cluster, cluster.partitions(stream.topic)) as reader:
        return [
            (
                records.offsets[i],
                records.timestamps[i],
                records.keys.item(i),
                records.values.item(i),
            )
            for _, records in reader.to_end()
            for i in range(len(records.offsets))
        ]


def their_view(stream):
    return [(m.offset(), m.timestamp()[1], m.key(), m.value()) for m in stream.messages()]


@pytest.mark.parametrize("compression", ["none", *COMPRESSIONS])
def test_we_read_what_confluent_kafka_writes(cluster, stream, compression):
    producer = stream.producer({"compression.type": compression, "batch.num.messages": 700})
    stream.send(VALUES, producer, key=b"k", headers={"a": b"1", "b": None})
    found = read_back(cluster, stream)
    assert [value for *_, value in found] == VALUES
    assert found == their_view(stream)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_we_read_what_the_broker_recompresses(cluster, stream, compression):
    stream.create(
        config={"compression.type": compression, "message.timestamp.type": "LogAppendTime"}
    )
    stream.send(VALUES, timestamp=1)
    assert read_back(cluster, stream) == their_view(stream)


def test_we_read_what_kafka_python_writes(cluster, stream):
    stream.create()
    for compression in COMPRESSIONS:
        with KafkaProducer(
            bootstrap_servers=stream.brokers, compression_type=compression
        ) as producer:
            producer.send(stream.topic, VALUES[99])
    assert [value for *_, value in read_back(cluster, stream)] == [VALUES[99]] * 4


def test_aborted_transactions_are_not_read(cluster, stream):
    producer = stream.producer({"transactional.id": stream.topic})
    producer.init_transactions()
    for value in (b"kept", b"aborted", b"kept", b"aborted"):
        producer.begin_transaction()
        stream.send([value] * 3, producer)
        producer.commit_transaction() if value == b"kept" else producer.abort_transaction()
    assert [value for *_, value in read_back(cluster, stream)] == [b"kept"] * 6


@pytest.fixture
def writing(cluster, stream):
    """Returns a function that opens a transaction with VALUES in it, and one that commits it."""
    with contextlib.ExitStack() as stack:

        def begin(timeout_s=10, compression="producer"):
            stream.create(config={"compression.type": compression})
            group = GroupMember(cluster, stream.topic, [stream.topic], 10, threading.Event())
            stack.callback(group.close)
            assignment = group.join()
            transactions = Transactions(cluster, stream.topic, timeout_s)
            stack.callback(transactions.close)
            output = OutputTopic(cluster.partitions(stream.topic), max_batch_bytes=50_000)

            def send():
                transactions.send(output, 0, BinaryArray.of(VALUES[::-1]), BinaryArray.of(VALUES))

            def commit(**changes):
                generation = assignment.generation._replace(**changes)
                transactions.flush()
                offsets = {output.partitions[0]: OffsetAndMetadata(1, "", -1)}
                transactions.send_offsets(offsets, generation)
                transactions.commit()

            return send, commit

        yield begin


@pytest.mark.parametrize("compression", ["producer", *COMPRESSIONS])
def test_confluent_kafka_reads_what_we_write(stream, writing, compression):
    send, commit = writing(compression=compression)
    for _ in range(2):
        send()
        commit()
    expected = list(zip(VALUES[::-1], VALUES, strict=True))
    assert [(m.key(), m.value()) for m in stream.messages()] == expected * 2


def test_a_commit_after_the_transaction_timed_out_fails(stream, writing):
    send, commit = writing(timeout_s=1)
    send()
    time.sleep(0.3)
    assert stream.messages() == []  # returns once the broker has aborted the transaction
    with pytest.raises(KafkaError):  # noqa: PT012
        send()
        commit()
    assert stream.messages() == []


def test_a_stale_generation_cannot_commit(stream, writing):
    send, commit = writing(timeout_s=1)
    send()
    with pytest.raises(KafkaError):
        commit(generation_id=99)
    assert stream.messages() == []
