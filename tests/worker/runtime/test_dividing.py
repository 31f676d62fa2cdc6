"""Each worker holds its own partitions' models, and others' shards only where keys span."""

import itertools
import json
import struct
import time
import zlib

import polars as pl
import pytest
from pytest import approx

from livefit import LivefitError, Regression, memory
from livefit_worker.kafka.reader import Reader
from livefit_worker.runtime.remote import REFRESH_S
from tests.support.answers import D, assert_fit_of_d, estimates
from tests.support.marks import sampled
from tests.support.streams import wait_until

KEYS = range(200)


def two_workers(start_worker, **options):
    """By the partition that each owns, once both have committed."""
    both = [start_worker(**options), start_worker(**options)]
    wait_until(lambda: all(len(h.progress) == 1 and h.is_at_work for h in both))
    return sorted(both, key=lambda health: list(health.progress))


def feed(stream, records, partitioner="murmur2_random"):
    """From (row, keywords of `produce`)."""
    producer = stream.producer({"partitioner": partitioner})
    for row, how in records:
        producer.produce(stream.topic, json.dumps(row), **how)
    assert producer.flush(30) == 0
    wait_until(lambda: stream.committed() == sum(stream.ends().values()))


def published_counts(stream):
    return {document["key"]: document["n"] for document in stream.read(".coefficients")}


def stored_keys(stream):
    return {m.key() for m in stream.messages(".state") if m.key().startswith(b"shard")}


@pytest.mark.parametrize(
    ("key", "partitioner", "spelt"),
    sampled(
        [
            ("@key", "murmur2_random", str),
            ("@key", "consistent_random", lambda key: struct.pack(">q", key)),
            ("@key", "murmur2_random", lambda key: json.dumps({"schema": None, "payload": key})),
            ("k", "consistent_random", str),
        ],
        3,
    ),
)
def test_workers_read_no_state_of_others(
    stream, start_worker, show, monkeypatch, key, partitioner, spelt
):
    stream.create(2)
    workers = two_workers(start_worker, key=key)
    records = [[(row | {"k": k}, {"key": spelt(k)}) for k in KEYS] for row in D]
    feed(stream, records[0], partitioner)
    time.sleep(2 * REFRESH_S)
    polls, poll = [], Reader.poll
    monkeypatch.setattr(Reader, "poll", lambda *given: polls.append(1) or poll(*given))
    for more in records[1:]:
        feed(stream, more, partitioner)
    assert polls == []
    assert sum(health.models for health in workers) == len(KEYS)
    assert all(70 < health.models < 130 for health in workers)
    assert_fit_of_d(show("--key", "7"))


@pytest.mark.parametrize(
    ("key", "options"),
    sampled(itertools.product(["k", "@key"], [{}, {"window": "1h", "compare": "river-sgd"}]), 3),
)
def test_only_keys_that_span_are_held_twice(stream, start_worker, show, key, options):
    stream.create(2)
    first, second = two_workers(start_worker, key=key, **options)

    def home(k):
        return zlib.crc32(str(k).encode()) % 2 if key == "@key" else k % 2

    def to(partition, k, rows):
        return [(row | {"k": k}, {"key": str(k), "partition": partition}) for row in rows]

    feed(stream, [record for k in KEYS for record in to(home(k), k, D[:4])])
    wait_until(lambda: len({name.split(b"/")[4] for name in stored_keys(stream)}) == len(KEYS))
    time.sleep(2 * REFRESH_S)
    asked, taught = [k for k in KEYS if home(k) == 0][:2]
    feed(stream, to(1, asked, [{"x": 6}]) + to(1, taught, D[4:]))
    assert [p["n"] for p in stream.read(".predictions")[-2:]] == [4, 4]
    wait_until(lambda: first.models + second.models == len(KEYS) + 2)

    def latest_n():
        feed(stream, to(0, taught, [{"x": 6}]))
        return [p["n"] for p in stream.read(".predictions") if p["partition"] == 0][-1]

    wait_until(lambda: latest_n() == 5)
    assert_fit_of_d(show("--key", taught))
    wait_until(lambda: published_counts(stream)[str(taught)] == 5)


def test_a_key_that_strays_is_rejected_where_order_matters(stream, start_worker):
    stream.create(2)
    two_workers(start_worker, key="@key", window=3)
    feed(stream, [(row, {"key": "a"}) for row in D])
    wait_until(lambda: stored_keys(stream))
    [home] = {message.partition() for message in stream.messages()}
    feed(stream, [(D[0], {"key": "a", "partition": 1 - home})])
    assert ["two partitions" in reject["reason"] for reject in stream.read(".rejects")] == [True]


def test_a_worker_lets_go_of_the_models_that_move_to_another(stream, start_worker):
    stream.create(2)
    first = start_worker(key="@key")
    feed(stream, [(row, {"key": str(k)}) for row in D[:3] for k in KEYS])
    wait_until(lambda: first.models == len(KEYS))
    alone, second = first.memory_share, start_worker(key="@key")
    wait_until(lambda: second.models and first.models + second.models == len(KEYS))
    assert first.memory_share == approx(alone / 2, rel=0.3)
    feed(stream, [(row, {"key": str(k)}) for row in D[3:] for k in KEYS])
    published = pl.DataFrame(stream.read(".predictions"), infer_schema_length=None)
    expected = Regression("y ~ x").predict_learn_many(pl.DataFrame(D))
    for _, rows in published.group_by("key"):
        assert rows.select(expected.columns).rows() == expected.rows()


def test_loaded_models_go_to_the_workers_that_get_their_keys(
    stream, start_worker, livefit, tmp_path
):
    stream.create(2)
    pl.DataFrame([row | {"k": k} for row in D[:4] for k in KEYS]).write_csv(tmp_path / "d.csv")
    livefit(
        "replay", tmp_path / "d.csv", "y ~ x", "--key=k", "--window=9", "--save", tmp_path / "m"
    )
    workers = two_workers(
        start_worker, key="@key", window=9, load=tmp_path / "m", **{"from": "earliest"}
    )
    feed(stream, [(D[4], {"key": str(k)}) for k in KEYS[:150]])
    assert [prediction["n"] for prediction in stream.read(".predictions")] == [4] * 150
    wait_until(lambda: sum(health.models for health in workers) == 150)
    wait_until(lambda: published_counts(stream) == {str(k): 4 + (k < 150) for k in KEYS})


def test_a_label_after_a_restart_finds_its_loaded_model(stream, livefit, show, tmp_path):
    for suffix in ("", ".labels"):
        stream.create(2, suffix)
    pl.DataFrame([row | {"k": "a"} for row in D[:4]]).write_csv(tmp_path / "d.csv")
    livefit(
        "replay", tmp_path / "d.csv", "y ~ x", "--key=k", "--window=9", "--save", tmp_path / "m"
    )
    options = {"key": "@key", "id": "id", "labels_topic": stream.topic + ".labels", "window": 9}
    producer = stream.producer()
    for suffix, cells in (("", {"x": D[4]["x"]}), (".labels", {"y": D[4]["y"]})):
        producer.produce(stream.topic + suffix, json.dumps(cells | {"id": "r"}), "a")
        producer.flush()
        stream.run(load=tmp_path / "m", **options, **{"from": "earliest"})
    assert_fit_of_d(show("--key", "a"))


@pytest.mark.slow
def test_others_shards_do_not_take_a_worker_past_its_bound(stream, start_worker):
    stream.create(2)
    _, second = two_workers(start_worker, key="k", max_memory="1MB")
    feed(stream, [(D[0] | {"k": k}, {"partition": k % 2}) for k in range(4000)])
    held = second.models
    wait_until(lambda: len(stored_keys(stream)) == 2 * held)
    time.sleep(2 * REFRESH_S)
    feed(stream, [(D[0] | {"k": k}, {"partition": 1}) for k in range(0, 1000, 2)])
    assert second.models == held


def test_a_label_that_gives_a_key_its_shard_brings_the_other_s(stream, start_worker):
    for suffix in ("", ".labels"):
        stream.create(2, suffix)
    two_workers(start_worker, key="k", id="id", labels_topic=stream.topic + ".labels")
    feed(stream, [({"k": "a", "id": "late", "x": D[4]["x"]}, {"partition": 1})])
    feed(stream, [(row | {"k": "a", "id": i}, {"partition": 0}) for i, row in enumerate(D[:4])])
    time.sleep(2 * REFRESH_S)
    producer = stream.producer()
    producer.produce(
        stream.topic + ".labels", json.dumps({"id": "late", "y": D[4]["y"]}), partition=1
    )
    producer.flush()
    wait_until(lambda: stream.committed() == 6)
    stream.send([{"k": "a", "id": "next", "x": 6}], partition=1)
    wait_until(lambda: stream.committed() == 7)
    assert stream.read(".predictions")[-1]["n"] == 5


def test_past_the_bound_rows_are_rejects_with_an_alarm(stream, start_worker, show):
    stream.create()
    health = start_worker(key="k", max_memory="1MB")
    feed(stream, [(D[0] | {"k": k}, {}) for k in range(2000)] + [(r | {"k": 0}, {}) for r in D[1:]])
    assert "raise --max-memory" in health.alarms["memory"]
    rejects = stream.read(".rejects")
    assert len(rejects) == 2000 - health.models > 500
    assert "needs a new key" in rejects[0]["reason"]
    assert estimates(show("--key", "0")[0]) == approx([2.2, 0.6])


@pytest.mark.slow
def test_models_that_do_not_fit_wait_for_more_workers(stream, start_worker, monkeypatch):
    stream.create(2)
    producer = stream.producer()
    for k in range(3000):
        producer.produce(stream.topic, json.dumps(D[0]), str(k))
    producer.flush()
    stream.run(key="@key")
    monkeypatch.setattr(memory, "limit", lambda: memory.IDLE_BYTES + 2_500_000)
    with pytest.raises(LivefitError, match=r"stored models do not fit.*or add workers"):
        stream.run(key="@key", max_memory="1MB")
    first = start_worker(key="@key", max_memory="1MB")
    wait_until(lambda: "memory" in first.alarms)
    assert not first.is_ready
    second = start_worker(key="@key", max_memory="1MB")
    wait_until(lambda: first.is_ready and first.models + second.models == 3000)
