"""kafka-python's defects that would break exactly-once, each against its guard.

A commit after a timeout is in test_internals.py; empty markers and checksums are in test_codec.py.
"""

import contextlib
import threading
import time

import pytest
from kafka.errors import KafkaError, KafkaTimeoutError
from kafka.producer.producer_batch import ProducerBatch
from kafka.producer.sender import Sender

from livefit_worker.columns.binary import BinaryArray
from livefit_worker.kafka import group, internals
from livefit_worker.kafka.group import GroupMember
from livefit_worker.kafka.producer import Transactions
from livefit_worker.kafka.reader import Reader
from livefit_worker.kafka.topics import describe_output
from tests.support.answers import D, assert_fit_of_d


@pytest.fixture
def sending(cluster, stream):
    stream.create()
    output = describe_output(cluster, stream.topic)
    with contextlib.closing(Transactions(cluster, stream.topic, 1)) as transactions:
        yield (
            transactions,
            lambda: transactions.send(output, 0, BinaryArray.of([None]), BinaryArray.of([b"v"])),
        )


def test_a_transaction_does_not_commit_without_an_expired_batch(stream, sending, monkeypatch):
    transactions, send = sending
    send()
    transactions.flush()
    monkeypatch.setattr(ProducerBatch, "has_reached_delivery_timeout", lambda *_, **__: True)
    monkeypatch.setattr(transactions._producer._accumulator, "drain", lambda *_, **__: {})
    send()
    with pytest.raises(KafkaError):
        transactions.commit()
    monkeypatch.undo()
    assert stream.messages() == []


def test_a_commit_that_gets_no_answer_times_out(sending, monkeypatch):
    transactions, send = sending
    send()
    transactions.flush()
    monkeypatch.setattr(Sender, "_maybe_send_pending_request", lambda self: False)
    with pytest.raises(KafkaTimeoutError):
        transactions.commit()


def test_the_offsets_of_a_failed_transaction_go_with_its_producer(stream, show, monkeypatch):
    commit, producers = internals.commit_transaction, []

    def fail_once(producer, timeout_s):
        producers.append(producer)
        if len(producers) == 1:
            raise KafkaTimeoutError
        commit(producer, timeout_s)

    stream.send(D[:1])
    stream.run()
    stream.send(D[1:])
    monkeypatch.setattr(internals, "commit_transaction", fail_once)
    stream.run()
    assert producers[0] not in producers[1:]
    assert_fit_of_d(show())
    assert len(stream.read(".predictions")) == 5


def test_a_join_that_outlasts_a_wait_is_kept(cluster, stream, monkeypatch):
    monkeypatch.setattr(group, "JOIN_WAIT_S", 0.05)
    stream.create(2)
    with contextlib.ExitStack() as stack:
        first, second = (
            stack.enter_context(
                contextlib.closing(
                    GroupMember(cluster, stream.topic, [stream.topic], 4, threading.Event())
                )
            )
            for _ in range(2)
        )
        alone = first.join()
        (joining := threading.Thread(target=second.join)).start()
        while not first.must_rejoin:
            time.sleep(0.05)
        shared = first.join()
        joining.join()
        assert shared.follows(alone)
        assert sorted(shared.partitions + second.join().partitions) == [0, 1]


def test_a_reader_does_not_bring_a_deleted_topic_back(cluster, stream):
    stream.send(D)
    with Reader(cluster, cluster.partitions(stream.topic)) as reader:
        list(reader.to_end())
        stream.delete()
        for _ in range(10):
            with contextlib.suppress(KafkaError):
                list(reader.poll())
    assert stream.topic not in stream.admin.list_topics().topics
