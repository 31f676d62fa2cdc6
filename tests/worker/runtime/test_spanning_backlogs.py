"""Backlogs whose keys span partitions: the others' rows stand in, and shards are combined."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from pytest import approx

from livefit.engine import Engine
from livefit.options import Options
from livefit_worker.runtime import stand_ins, tasks
from livefit_worker.runtime.names import Names
from livefit_worker.runtime.recovery import Committed
from livefit_worker.runtime.remote import Remote
from tests.support.answers import estimates
from tests.support.backlogs import dealt, meet_backlog, predicted, published, send
from tests.support.clocks import HOUR, moving_slope, true_fit
from tests.support.streams import wait_until

ROWS, KEYS, WINDOW_ROWS = 24_000, 5, 72
MODEL = {"key": "k", "time": "t", "window": "1h", "id": "id"}
EARLIER_ROWS = np.minimum(np.arange(ROWS) // KEYS, WINDOW_ROWS)
"""Of its own key, in the window of each row."""


@pytest.fixture
def frame():
    rows = moving_slope(10 * np.arange(ROWS)).with_columns(k=pl.int_range(ROWS) % KEYS)
    return rows.with_columns(partition=np.random.default_rng(0).integers(6, size=ROWS))


def assert_exact_in_the_end(stream, show, frame):
    def latest():
        return {d["key"]: (d["learnt"], d["n"]) for d in stream.read(".coefficients")}

    wait_until(lambda: list(latest().values()) == [(ROWS // KEYS, WINDOW_ROWS)] * KEYS)
    for document in show():
        n, coefficients = true_fit(frame.filter(k=int(document["key"])), HOUR)
        assert (document["n"], estimates(document)) == (n, approx(coefficients))


@pytest.mark.parametrize(("history", "compare"), [(0, "river-sgd"), (9_000, [])])
def test_several_workers_predict_a_backlog_from_all_earlier_rows(
    stream, start_worker, show, frame, history, compare
):
    stream.create(6)
    send(stream, frame[:history])
    stream.run(**(model := MODEL | {"compare": compare}))
    meet_backlog(stream, frame[history:], partial(start_worker, **model), 2, history)
    assert published(stream)["n"].to_list() == EARLIER_ROWS.tolist()
    assert_exact_in_the_end(stream, show, frame)


@pytest.mark.parametrize("limit", ["AMPLE_ROWS_PER_COLUMN", "MOST_MEMORY_SHARE"])
def test_no_row_counts_twice_when_a_worker_stops_reading_the_others(
    stream, start_worker, show, frame, monkeypatch, limit
):
    monkeypatch.setattr(stand_ins, limit, 0)
    stream.create(6)
    meet_backlog(stream, frame, partial(start_worker, **MODEL), 2)
    missed = EARLIER_ROWS - published(stream)["n"].to_numpy()
    assert (missed.min(), missed.any()) == (0, True)
    assert_exact_in_the_end(stream, show, frame)


def test_a_worker_takes_no_key_from_the_partitions_that_it_only_reads(stream, start_worker, frame):
    stream.create(2)
    frame = dealt(frame, 2).with_columns(k=pl.int_range(ROWS) % 50)
    healths = meet_backlog(stream, frame, partial(start_worker, **MODEL), 2)
    wait_until(lambda: [health.models for health in healths] == [25, 25])


def test_combined_shards_are_few_and_can_be_handed_over(stream, cluster, start_worker, show, frame):
    frame = dealt(frame, 12)
    stream.create(12)
    send(stream, frame[:-600])
    stream.run(**MODEL)
    engine = Committed(cluster, Names(stream.topic)).engine
    assert sum(len(engine.partition(number).slots) for number in range(12)) <= 4 * KEYS
    healths = [start_worker(**MODEL) for _ in range(2)]
    wait_until(lambda: [len(health.progress) for health in healths] == [6, 6])
    send(stream, frame[-600:], first_id=ROWS - 600)
    wait_until(lambda: predicted(healths) == ROWS)
    assert_exact_in_the_end(stream, show, frame)


def test_a_key_that_stays_on_its_partition_keeps_one_shard(stream, cluster, frame):
    stream.create(6)
    stays = pl.int_range(ROWS) % 2 == 0
    frame = frame.with_columns(k=pl.when(stays).then(100 + pl.col("partition")).otherwise("k"))
    send(stream, frame)
    stream.run(**MODEL)
    engine = Committed(cluster, Names(stream.topic)).engine
    homes = [[k for k in engine.partition(p).slots if int(k) >= 100] for p in range(6)]
    assert homes == [[str(100 + p)] for p in range(6)]


@pytest.mark.slow
def test_stand_ins_leave_room_for_new_keys(stream, start_worker, frame):
    """600 keys have a shard on each partition. 400 more fit, but not beside 600 stand-ins."""
    stream.create(2)
    row = pl.int_range(ROWS)
    is_new = (row >= ROWS - 800) & (row % 2 == 0)
    frame = dealt(frame, 2).with_columns(k=pl.when(is_new).then(row).otherwise(row // 2 % 600))
    send(stream, frame[:1200])
    stream.run(key="k", time="t")
    room = 2_000 * Engine(Options(formula="y ~ x")).store.slot_bytes
    start = partial(start_worker, key="k", time="t", max_memory=room)
    meet_backlog(stream, frame[1200:], start, 2, 1200)
    assert stream.read(".rejects") == []


def test_combined_rows_get_no_stand_ins_though_their_partition_looks_unread(
    stream, start_worker, frame, monkeypatch
):
    """As when a commit has become visible in only some partitions of the state topic."""
    stream.create(6)
    send(stream, frame[:9_000])
    stream.run(**MODEL)
    monkeypatch.setattr(tasks, "state_ends", lambda context: dict.fromkeys(range(6), 0))
    monkeypatch.setattr(Remote, "follow", lambda self, until: None)
    meet_backlog(stream, frame[9_000:], partial(start_worker, **MODEL), 2, 9_000)
    assert (published(stream)["n"].to_numpy() <= EARLIER_ROWS).all()
