"""Shards that are stored behind the offsets, and damaged state."""

import json
import struct
import time

import confluent_kafka as ck
import polars as pl
import pytest

from livefit import LivefitError, Regression
from livefit.envelope import FORMAT_VERSION, unseal
from livefit_worker.kafka.producer import Transactions
from livefit_worker.runtime import snapshots
from livefit_worker.runtime.checkpoint import Checkpoint
from livefit_worker.serde import decoder
from tests.support.answers import D
from tests.support.data import rough, sensors
from tests.support.registry import avro_record
from tests.support.streams import COMPACTED, wait_until

FORMULA, OPTIONS = "y ~ x + lag(y)", {"window": 40, "compare": "river-sgd"}


@pytest.fixture
def run_and_vanish(stream, monkeypatch):
    """A worker that commits all, stores shards only when it must, and ends as if killed."""

    def vanish(checkpoint):
        checkpoint.commit()
        wait_until(lambda: stream.committed() == sum(stream.ends().values()))
        raise InterruptedError

    def run(*arguments, **options):
        with monkeypatch.context() as patch, pytest.raises(InterruptedError):  # noqa: PT012
            patch.setattr(snapshots.SnapshotLag, "is_due", lambda self, *_: not self.is_repeatable)
            patch.setattr(Checkpoint, "store_all", vanish)
            stream.run(*arguments, **options)

    return run


def lags_behind(stream):
    progress = [m.value() for m in stream.messages(".state") if m.key().startswith(b"progress")]
    return json.loads(unseal(progress[-1]))["saved_offset"] is not None


def test_what_was_not_stored_is_learnt_again_to_the_bit(stream, show, livefit, run_and_vanish):
    frame = sensors()
    for piece, run in zip(frame.iter_slices(150), [stream.run, run_and_vanish] * 2, strict=True):
        stream.send([*piece.to_dicts(), b"bad", None])
        run(FORMULA, key="k", **OPTIONS)
    assert lags_behind(stream)
    published = pl.DataFrame(stream.read(".predictions"), infer_schema_length=None)
    assert livefit("reset", *stream.flags, "--key=c", "--yes").status == 0
    assert not lags_behind(stream)
    for [key], rows in frame.group_by("k"):
        expected = (model := Regression(FORMULA, **OPTIONS)).predict_learn_many(rows)
        assert published.filter(key=key).select(expected.columns).rows() == expected.rows()
        assert key == "c" or show("--key", key) == [model.fit().model_dump() | {"key": key}]


def test_a_pool_and_huber_s_weights_are_learnt_again_to_the_bit(stream, run_and_vanish):
    frame, options = rough(2000), {"key": "k", "pool": 5, "loss": "huber"}
    for piece, run in zip(
        frame.iter_slices(700), [stream.run, run_and_vanish, stream.run], strict=True
    ):
        stream.send(piece.to_dicts())
        run(**options)
        assert lags_behind(stream) == (run is run_and_vanish)
    expected = Regression("y ~ x", **options).predict_learn_many(frame)
    published = pl.DataFrame(stream.read(".predictions"), infer_schema_length=None)
    assert published.select(expected.columns).rows() == expected.rows()


def test_learning_avro_again_needs_no_registry(stream, show, registry, run_and_vanish):
    stream.create()
    stream.run()
    stream.send(map(registry.serializer(avro_record(x="int", y="int")), D))
    run_and_vanish(schema_registry=registry.url)
    registry.is_down = True
    assert lags_behind(stream)
    assert show()[0]["n"] == 5


@pytest.mark.slow
def test_avro_with_a_wild_unused_field_is_learnt_again_in_any_batch(
    stream, show, registry, run_and_vanish
):
    stamp = {"type": "long", "logicalType": "timestamp-millis"}
    write = registry.serializer(avro_record(x="int", y="int", t=stamp))
    stream.create()
    for count in (1, 20):
        stream.run(schema_registry=registry.url)
        stream.send([write(D[0] | {"t": 2**63 - 1})] * count)
        run_and_vanish(schema_registry=registry.url)
        assert lags_behind(stream)
    stream.run(schema_registry=registry.url)
    assert (show()[0]["n"], stream.read(".rejects")) == (21, [])


def test_records_that_another_version_judged_differently(stream, show, run_and_vanish, monkeypatch):
    stream.create()
    stream.run()
    stream.send([*D, {"x": "1", "y": "TRUE"}])
    with monkeypatch.context() as patch:
        patch.setattr(decoder, "number", lambda field, value: float("nan"))
        run_and_vanish()
    with pytest.raises(LivefitError, match=r"had learnt 5 rows.*gives 6: --accept-gap"):
        stream.run()
    stream.run(accept_gap=True)
    stream.run()
    assert show()[0]["n"] == 6


@pytest.mark.parametrize("cause", ["a cap", "two partitions", "compaction"])
def test_what_the_log_alone_does_not_decide_is_stored_at_once(stream, run_and_vanish, cause):
    stream.create(2, config={"cleanup.policy": "compact"} if cause == "compaction" else {})
    stream.send([D[0] | {"k": "a"}], key="a", partition=0)
    stream.run(key="k")
    stream.send([D[1] | {"k": "a" if cause == "two partitions" else "b"}], key="b", partition=1)
    run_and_vanish(key="k", max_keys=1 if cause == "a cap" else 9)
    assert not lags_behind(stream)


def test_records_that_are_needed_again_and_gone(stream, show, run_and_vanish):
    stream.send(D[:2])
    stream.run()
    stream.send(D[2:])
    run_and_vanish()
    [deleted] = stream.admin.delete_records([ck.TopicPartition(stream.topic, 0, 5)]).values()
    deleted.result()
    with pytest.raises(LivefitError, match=r"without offsets 2 to 4 .*--accept-gap"):
        stream.run()
    stream.run(accept_gap=True)
    assert show()[0]["n"] == 2


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda value: value[:-1] + bytes([value[-1] ^ 1]), "checksum.*livefit reset"),
        (lambda value: b"LF" + struct.pack("<H", FORMAT_VERSION + 1) + value[4:], "upgrade"),
        (lambda value: None, "had 5 rows, and has 0.*livefit reset"),
    ],
)
def test_damaged_state_stops_the_worker(stream, damage, words):
    stream.send(D)
    stream.run()
    latest, producer = {m.key(): m.value() for m in stream.messages(".state")}, stream.producer()
    for key in (b"shard/0/-1/0", b"progress/0"):
        value = damage(latest[key]) if key.startswith(b"shard") else latest[key]
        producer.produce(stream.topic + ".state", value, key)
    producer.flush()
    with pytest.raises(LivefitError, match=words):
        stream.run()


def test_a_lost_state_partition_stops_the_worker(stream):
    stream.create(2)
    stream.send(D, partition=1)
    stream.run()
    kept, producer = stream.messages(".state"), stream.producer()
    stream.delete(".state")
    stream.create(2, ".state", COMPACTED)
    for message in (message for message in kept if message.partition() == 0):
        producer.produce(message.topic(), message.value(), message.key(), 0)
    producer.flush()
    with pytest.raises(LivefitError, match="lacks partition 1"):
        stream.run()


def test_a_gap_before_a_partition_s_first_record_is_noticed(stream, run_and_vanish):
    stream.create(2)
    stream.send(D, partition=0)
    run_and_vanish()
    stream.send(D, partition=1)
    [deleted] = stream.admin.delete_records([ck.TopicPartition(stream.topic, 1, 2)]).values()
    deleted.result()
    with pytest.raises(LivefitError, match="offsets 0 to 1 were deleted unread"):
        stream.run()


@pytest.mark.slow
def test_a_snapshot_that_outlasts_the_timeout_gets_a_longer_one(stream, show, monkeypatch):
    send = Transactions.send

    def slowly(self, topic, partition, keys, values):
        send(self, topic, partition, keys, values)
        time.sleep(1.7 * keys.data.startswith(b"shard"))

    monkeypatch.setattr(Transactions, "send", slowly)
    stream.send(D)
    stream.run(failover_s=1)
    assert show()[0]["n"] == 5
