"""Event time across partitions and workers, in a backlog and live."""

import json
import logging
from functools import partial

import numpy as np
import polars as pl
import pytest
from pytest import approx

from livefit import Regression
from livefit_worker.runtime import time_order
from tests.support.answers import D, assert_fit_of_d, estimates
from tests.support.backlogs import dealt, error, meet_backlog, predicted, published, send
from tests.support.clocks import (
    DAY,
    HOUR,
    START,
    YEAR,
    moving_slope,
    troubled,
    true_fit,
    with_wrong_times,
)
from tests.support.marks import sampled
from tests.support.streams import wait_until


@pytest.mark.parametrize(
    ("rows", "options"),
    [(120_000, {"window": "2h", "time": "t"}), (20_000, {"half_life": "1h"}), (20_000, {})],
)
def test_a_backlog_is_predicted_as_its_replay_is(stream, show, rows, options):
    stream.create(4, config={"retention.ms": -1})
    send(
        stream, frame := dealt(moving_slope(10 * np.arange(rows)), 4), stamps="time" not in options
    )
    stream.run(id="id", **options)
    model = Regression("y ~ x", **{"time": "t"} | options)
    expected, found = model.predict_learn_many(frame), published(stream)
    assert found["n"].to_list() == expected["n"].to_list()
    assert found["prediction"].to_numpy() == approx(expected["prediction"].to_numpy(), nan_ok=True)
    [document] = show()
    assert (document["learnt"], estimates(document)) == (
        rows,
        approx(list(model.fit().coefficients.values())),
    )


def test_a_recording_of_several_partitions_is_replayed_in_order(stream, livefit, tmp_path):
    stream.create(4, config={"retention.ms": -1})
    send(stream, dealt(moving_slope(np.arange(500)), 4), stamps=True)
    livefit(
        "record",
        "--brokers",
        stream.brokers,
        "--topic",
        stream.topic,
        "--out",
        tmp_path / "r.parquet",
    )
    livefit("replay", tmp_path / "r.parquet", "y ~ x", "--out", tmp_path / "p.csv")
    assert pl.read_csv(tmp_path / "p.csv")["n"].to_list() == list(range(500))


def test_late_labels_on_several_partitions_are_learnt_in_order(stream):
    for suffix in ("", ".labels"):
        stream.create(3, suffix, {"retention.ms": -1})
    producer = stream.producer()
    for i, (t, x, y) in enumerate(moving_slope(10 * np.arange(300)).rows()):
        for suffix, cells, delay in (("", {"x": x}, 0), (".labels", {"y": y}, 25)):
            place = {"partition": i % 3, "timestamp": round(1000 * (t + delay))}
            producer.produce(stream.topic + suffix, json.dumps(cells | {"id": i}), **place)
    producer.flush()
    stream.run(id="id", labels_topic=stream.topic + ".labels")
    assert published(stream)["n"].to_list() == [max(i - 2, 0) for i in range(300)]


def test_pauses_lose_no_row_on_a_live_stream(stream, start_worker, show):
    stream.create(6)
    health = start_worker(time="t", window="1h")
    frame = dealt(moving_slope([day * DAY + 60 * i for day in range(3) for i in range(18)]), 6)
    producer = stream.producer()
    for number, row in enumerate(frame.iter_slices(1), 1):
        send(stream, row, producer=producer)
        wait_until(lambda count=number: predicted([health]) == count)
    wait_until(lambda: show()[0]["learnt"] == 54)
    assert (show()[0]["n"], estimates(show()[0])) == (18, approx(true_fit(frame, HOUR)[1]))


@pytest.mark.parametrize("seed", sampled(range(12), 3))
def test_every_true_row_is_learnt_by_one_worker_or_two(stream, start_worker, show, seed):
    random, workers = np.random.default_rng(seed), 1 + seed % 2
    stream.create(partitions := int(random.choice([2, 3, 6])))
    frame = troubled(random, 6000, partitions)
    meet_backlog(stream, frame, partial(start_worker, time="t", window="1h", id="id"), workers)
    n, coefficients = true_fit(frame, HOUR)
    wait_until(lambda: [d["n"] for d in stream.read(".coefficients")[-1:]] == [n])
    [document] = show()
    assert (document["learnt"], estimates(document)) == (
        frame["is_true"].sum(),
        approx(coefficients),
    )
    replayed = Regression("y ~ x", time="t", window="1h").predict_learn_many(frame)
    assert error(published(stream), frame["is_true"]) <= 1.02 * error(replayed, frame["is_true"])


@pytest.mark.parametrize("options", [{}, {"window": "1h"}])
@pytest.mark.parametrize("is_adopted", [True, False])
def test_a_partition_that_is_ahead_leaks_no_row(stream, start_worker, show, options, is_adopted):
    """Its rows are later, and were learnt before the other's could be read."""
    stream.create(2)
    early = moving_slope(np.arange(300)).with_columns(partition=0)
    late = moving_slope(1000 + np.arange(300)).with_columns(partition=1, y=99.0)
    send(stream, late)
    stream.run(time="t", id="id", **options)
    producer = stream.producer({"transactional.id": stream.topic})
    producer.init_transactions()
    producer.begin_transaction()
    send(stream, early, producer=producer)
    if not is_adopted:
        healths = [start_worker(time="t", id="id", **options) for _ in range(2)]
        wait_until(lambda: all(len(health.progress) == 1 for health in healths))
    producer.commit_transaction()
    if is_adopted:
        stream.run(time="t", id="id", **options)
    wait_until(lambda: [d["n"] for d in stream.read(".coefficients")[-1:]] == [600])
    assert published(stream).filter(partition=0)["n"].to_list() == list(range(300))


def test_a_partition_behind_an_open_transaction_holds_nothing_up_for_long(
    stream, start_worker, monkeypatch
):
    monkeypatch.setattr(time_order, "MAX_WAIT_S", 0.5)
    stream.create(3)
    (producer := stream.producer({"transactional.id": stream.topic})).init_transactions()
    producer.begin_transaction()
    stream.send([D[0]] * 12_000, producer, partition=0)
    health = start_worker()
    stream.send(D, partition=1)
    wait_until(lambda: predicted([health]) == 5)


def test_a_lasting_share_of_wrong_times_is_counted_and_raises_an_alarm(stream, start_worker):
    frame = with_wrong_times(dealt(moving_slope(np.arange(2000)), 1), slice(7, 1000, 50), 2 * HOUR)
    send(stream, frame[:1000])
    health = start_worker(time="t", window="10m")
    assert "2% of the latest rows" in wait_until(lambda: health.alarms.get("time"))
    send(stream, frame[1000:])
    wait_until(lambda: health.progress and health.progress[0].predictions == 2000)
    assert (health.progress[0].unlearnt, health.alarms) == ({"wild_time": 20}, {})
    assert sum(p["learning"] == "wild_time" for p in stream.read(".predictions")) == 19


def test_expiry_is_logged_and_one_key_s_clock_expires_no_other(stream, show, caplog):
    def days(first, end, keys):
        return [D[0] | {"k": k, "t": START + day * DAY} for day in range(first, end) for k in keys]

    stream.send(
        [
            *days(0, 9, range(100)),
            *[D[0] | {"k": 0, "t": START + YEAR}] * 8,
            *days(9, 30, range(3, 100)),
        ]
    )
    with caplog.at_level(logging.INFO):
        stream.run(key="k", time="t", expire_keys="7d")
    assert sorted(int(document["key"]) for document in show()) == list(range(3, 100))
    assert sum(int(m.split()[1]) for m in caplog.messages if "idle for 1w" in m) == 3


def test_reset_forgets_an_unkeyed_model_and_keeps_the_offsets(stream, livefit, show):
    stream.create(2)
    for partition in range(2):
        stream.send([{"x": 1, "y": 99}, {"x": 2, "y": 0}], partition=partition)
    stream.run(window="1h")
    assert livefit("reset", *stream.flags, "--keep-offsets").status == 0
    stream.send(D)
    stream.run(window="1h")
    assert_fit_of_d(show())
    assert len(stream.read(".predictions")) == 9


@pytest.mark.slow
def test_a_window_that_outgrows_its_memory_is_summed_by_pane_and_restored(stream, show):
    """And it leaves room for the shard of another partition."""
    stream.create(2)
    frame = moving_slope(np.arange(100_000) / 10)
    frame = frame.with_columns(partition=pl.int_range(pl.len()) // 80_000)
    for rows in frame.partition_by("partition"):
        send(stream, rows)
        stream.run(time="t", window="1d", max_memory="8MB")
    [document] = show()
    assert (document["n"], stream.read(".rejects")) == (100_000, [])
    assert estimates(document) == approx(np.polyfit(frame["x"], frame["y"], 1)[::-1])
    assert "summed by pane" in " ".join(document["notes"])
