"""`livefit record` and `livefit send`, and Avro from end to end."""

import json
import threading

import polars as pl
import pytest

from tests.support.answers import D, assert_fit_of_d
from tests.support.data import sensors
from tests.support.registry import avro_record
from tests.support.streams import wait_until


@pytest.fixture
def record(livefit, stream, tmp_path):
    def run(*flags):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet"
        done = livefit(
            "record", "--brokers", stream.brokers, "--topic", stream.topic, "--out", path, *flags
        )
        assert done.status == 0, done.err
        return path

    return run


@pytest.fixture
def send(livefit, stream):
    def run(path, *flags):
        done = livefit(
            "send", path, "--brokers", stream.brokers, "--topic", stream.topic + ".copy", *flags
        )
        assert done.status == 0, done.err
        return stream.messages(".copy")

    return run


def whole(message):
    return (
        message.partition(),
        message.timestamp(),
        message.key(),
        message.value(),
        message.headers(),
    )


def test_a_recording_is_sent_back_intact(stream, record, send):
    stream.create(3, config={"retention.ms": -1})
    producer = stream.producer({"compression.type": "lz4"})
    for i, value in enumerate([b"", None, b"\xff\x00", *D] * 30):
        fields = {"key": [None, b"", b"\xfe"][i % 3], "timestamp": 1 + i * i % 1000}
        headers = [("h", b"%d" % i), ("h", None)] if i % 2 else None
        producer.produce(
            stream.topic, stream.encoded(value), partition=i % 5 % 3, headers=headers, **fields
        )
    producer.flush()
    assert list(map(whole, send(record()))) == list(map(whole, stream.messages()))


def test_ranges(stream, record):
    stream.create(2, config={"retention.ms": -1})
    producer = stream.producer()
    for second in range(20):
        producer.produce(
            stream.topic,
            b"{}",
            partition=second % 2,
            timestamp=1_800_000_000_000 // 2 + 1000 * second,
        )
    producer.flush()

    def seconds(*flags):
        return (pl.read_parquet(record(*flags))["timestamp"] // 1000 % 100).to_list()

    assert seconds("--count=3") == [0, 1, 2]
    assert seconds("--from=2", "--to=4") == [4, 5, 6, 7]
    assert seconds("--from=1998-07-09T16:00:05Z", "--to=1998-07-09T16:00:10", "--partition=1") == [
        5,
        7,
        9,
    ]
    assert seconds("--to=0") == []


def test_replay_gives_the_worker_s_predictions(stream, record, livefit, tmp_path):
    stream.create(3)
    producer = stream.producer()
    for row in sensors(keys="abcde").to_dicts():
        producer.produce(stream.topic, stream.encoded(row), row["k"])
    stream.send([None, b"bad"], producer, key="a")
    formula = "y ~ x*C(mode) + lag(y)"
    stream.run(formula, key="@key", window=50, half_life="1h")
    out = ["--out", tmp_path / "o.jsonl", "--rejects", tmp_path / "r"]
    assert (
        livefit(
            "replay", record(), formula, "--key=@key", "--window=50", "--half-life=1h", *out
        ).status
        == 0
    )
    replayed = map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines())
    assert sorted(replayed, key=lambda p: (p["partition"], p["offset"])) == stream.read(
        ".predictions"
    )
    [reject] = stream.read(".rejects")
    assert json.loads((tmp_path / "r").read_text()) | {"topic": stream.topic} == reject


def test_a_data_file_is_keyed_as_java_would(stream, send, tmp_path):
    lines = [f"{i:03};{i},5;{2**64 + i};31.01.2027;192.168.100.{100 + i}" for i in range(40)]
    (tmp_path / "d").write_text("\n".join(["Title", "k;x;big;day;host", *lines]))
    sent = send(tmp_path / "d", "--key=k", "--partitions=5")
    expected = {
        "k": "007",
        "x": 7.5,
        "big": 2**64 + 7,
        "day": "2027-01-31",
        "host": "192.168.100.107",
    }
    assert [json.loads(m.value()) for m in sent if m.key() == b"007"] == [expected]

    stream.create(5)
    producer = stream.producer({"partitioner": "murmur2"})
    for i in range(40):
        producer.produce(stream.topic, b"", f"{i:03}")
    producer.flush()
    assert [(m.partition(), m.key()) for m in sent] == [
        (m.partition(), m.key()) for m in stream.messages()
    ]


@pytest.mark.parametrize("title", ["Site,Paris", "Exported,2027-01-01,by Ann"])
def test_a_title_is_not_sent(send, tmp_path, title):
    (tmp_path / "d").write_text(f"{title}\n{pl.DataFrame(D).write_csv()}")
    assert [json.loads(message.value()) for message in send(tmp_path / "d")] == D


def test_sending_at_a_pace(send, tmp_path):
    pl.DataFrame(D).write_parquet(tmp_path / "d")
    sent = send(tmp_path / "d", "--speed=4x", "--time=x")
    assert [json.loads(message.value()) for message in sent] == D
    assert sent[-1].timestamp()[1] - sent[0].timestamp()[1] >= 500


def test_avro_outlasts_a_registry_that_is_down(stream, registry, record, livefit, show):
    write, key = (
        registry.serializer(avro_record(x="int", y="double")),
        registry.serializer("string"),
    )
    stream.send(map(write, D), key=key("é"))
    registry.is_down = True
    options = {"key": "@key", "schema_registry": registry.url}
    (worker := threading.Thread(target=stream.run, kwargs=options)).start()
    wait_until(lambda: registry.refusals > 2)
    registry.is_down = False
    worker.join()
    assert_fit_of_d(show("--key", "é"))
    assert stream.read(".rejects") == []

    path = record("--schema-registry", registry.url)
    registry.is_down = True
    assert_fit_of_d(livefit("replay", path, "y ~ .", "--json").json)
