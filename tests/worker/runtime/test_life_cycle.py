"""Model options on Kafka: restarts, warm starts, resets and expiry."""

import concurrent.futures

import numpy as np
import polars as pl
import pytest

from livefit import LivefitError, Regression
from tests.support.answers import D, assert_fit_of_d, estimates
from tests.support.data import sensors
from tests.support.streams import COMPACTED, wait_until

FORMULA = "y ~ x*C(mode) + lag(y)"
OPTIONS = {"time": "t", "weight": "w", "half_life": "40s", "window": 60}


def flags_of(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def send_keyed(stream, frame):
    producer = stream.producer()
    for [key], rows in frame.group_by("k"):
        stream.send(rows.to_dicts(), producer, key=key)


def assert_library_predictions(stream, frame, skip=0):
    """The predictions for the rows from `skip` on are those of one model for each key."""
    published = pl.DataFrame(stream.read(".predictions"), infer_schema_length=None)
    for [key], rows in frame.with_row_index().group_by("k"):
        expected = Regression(FORMULA, **OPTIONS).predict_learn_many(rows)
        expected = expected.filter(rows["index"] >= skip)
        assert published.filter(key=key).select(expected.columns).rows() == expected.rows()


def published_keys(stream):
    latest = {
        message.key().decode(): message.value() for message in stream.messages(".coefficients")
    }
    return sorted(key for key, value in latest.items() if value)


def test_windows_lags_and_levels_survive_restarts(stream):
    stream.create(partitions=3)
    frame = sensors()
    for piece in frame.iter_slices(130):
        send_keyed(stream, piece)
        stream.run(FORMULA, key="@key", **OPTIONS)
    assert_library_predictions(stream, frame)


def test_a_time_window_spans_partitions_by_the_kafka_timestamp(stream, show):
    stream.create(partitions=2, config={"retention.ms": -1})
    producer, rows = stream.producer(), [{"x": 9, "y": 99}] * 4 + D
    for second, row in enumerate(rows):
        stream.send([row], producer, partition=second % 2, timestamp=1000 * (1 + second))
        if second in (5, 8):
            stream.run(window="5s")
    assert_fit_of_d(show())


@pytest.mark.parametrize("options", [{"window": 5}, {"half_life": 5}, {"formula": "y ~ lag(x)"}])
def test_what_needs_one_order_is_refused_on_many_partitions(stream, options):
    stream.create(partitions=2)
    with pytest.raises(LivefitError, match="2 partitions: use --key @key, one partition"):
        stream.run(**options)


@pytest.mark.slow
def test_a_model_too_wide_for_one_message(stream, show):
    fields = [f"x{i}" for i in range(250)]
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(300, 251)), [*fields, "y"])
    for piece in frame.iter_slices(150):
        stream.send(piece.to_dicts())
        stream.run("y ~ .")
    model = Regression("y ~ .")
    model.learn_many(frame)
    assert estimates(show()[0]) == list(model.fit().coefficients.values())


@pytest.fixture
def saved(livefit, tmp_path):
    def save(frame, *flags):
        frame.write_csv(tmp_path / "history.csv")
        assert (
            livefit("replay", tmp_path / "history.csv", *flags, "--save", tmp_path / "m").status
            == 0
        )
        return {"load": tmp_path / "m", "from": "earliest"}

    return save


@pytest.mark.parametrize("partitions", [1, 3])
def test_a_warm_start_carries_on_from_history(stream, saved, show, partitions):
    stream.create(partitions)
    frame = sensors(keys="abcde")
    frame = frame.filter((pl.int_range(pl.len()) < 200) | (pl.col("k") != "e"))
    load = saved(frame[:200], FORMULA, "--key=k", *flags_of(OPTIONS))
    for piece in (frame[:0], frame[200:203], frame[203:]):
        send_keyed(stream, piece)
        stream.run(FORMULA, key="@key", **OPTIONS, **load)
    assert_library_predictions(stream, frame, skip=200)
    assert sorted(document["key"] for document in show()) == list("abcde")


def test_workers_that_start_together_load_a_model_once(stream, saved, show):
    stream.create(partitions=2)
    load = saved(pl.DataFrame(D[:2]), "y ~ x")
    stream.send(D[2:3], partition=0)
    stream.send(D[3:], partition=1)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        for worker in [pool.submit(stream.run, **load) for _ in range(3)]:
            worker.result()
    stream.run()
    assert_fit_of_d(show())


def test_a_warm_start_needs_a_start_and_a_new_pipeline(stream, saved, livefit):
    load = saved(pl.DataFrame(D), "y ~ x")
    command = ["run", "y ~ x", *stream.flags, "--topic", stream.topic, "--load", load["load"]]
    assert "--load needs --from" in livefit(*command).error
    stream.send(D)
    with pytest.raises(LivefitError, match="saved models have half-life None"):
        stream.run(half_life=5, **load)
    stream.run()
    with pytest.raises(LivefitError, match="already started"):
        stream.run(**load)


def test_resetting_one_key(stream, livefit, show):
    stream.create(partitions=2)
    for partition in (0, 1):
        stream.send([row | {"k": key} for row in D for key in "ab"], partition=partition)
    stream.run(key="k", window="1h")
    assert (
        "no model has the key 'c'" in livefit("reset", *stream.flags, "--key", "c", "--yes").error
    )
    assert livefit("reset", *stream.flags, "--key", "a", "--yes").status == 0
    assert published_keys(stream) == [document["key"] for document in show()] == ["b"]

    stream.send([row | {"k": "a"} for row in D])
    stream.run(key="k", window="1h")
    assert_fit_of_d(show("--key", "a"))
    assert show("--key", "b")[0]["n"] == 10


def test_a_loaded_model_that_was_reset_stays_away(stream, saved, livefit, show):
    stream.create(partitions=2)
    history = pl.DataFrame([row | {"k": key} for row in D for key in "abc"])
    options = {"key": "@key", "window": 9} | saved(history, "y ~ x", "--key=k", "--window=9")
    stream.send(D, key="a")
    stream.run(**options)
    for key in "ab":
        assert livefit("reset", *stream.flags, "--key", key, "--yes").status == 0
    assert [document["key"] for document in show()] == ["c"]


def test_idle_keys_expire_and_the_cap_can_be_raised(stream, show):
    def send(key, seconds):
        stream.send([{"k": key, "t": t, "x": t, "y": t % 3} for t in seconds])

    options = {"key": "k", "time": "t", "expire_keys": "100s"}
    send("idle", range(5))
    send("busy", range(5, 145))
    send("extra", [145])
    stream.run(max_keys=2, **options)
    assert "raise --max-keys" in stream.read(".rejects")[0]["reason"]
    send("extra", [146])
    stream.run(max_keys=3, **options)
    assert published_keys(stream) == ["busy", "extra", "idle"]
    send("busy", range(147, 160))
    stream.run(**options)
    assert published_keys(stream) == sorted(d["key"] for d in show()) == ["busy", "extra"]


def test_a_key_does_not_expire_while_its_rows_wait_on_another_partition(stream, show):
    stream.create(partitions=3)
    for partition in range(3):
        # Each key is busy throughout, but leaves its first partition after ten rows.
        rows = [{"k": str(partition), "t": t, "x": t, "y": 1} for t in range(10)]
        rows += [{"k": str((partition + 1) % 3), "t": t, "x": t, "y": 1} for t in range(10, 300)]
        stream.send(rows, partition=partition)
    stream.run(key="k", time="t", expire_keys="60s")
    assert [document["n"] for document in show()] == [300] * 3


def test_models_survive_the_compaction_of_their_state(stream, show):
    eager = COMPACTED | {"segment.ms": 100, "min.cleanable.dirty.ratio": 0}
    stream.create()
    stream.create(suffix=".state", config=eager | {"max.message.bytes": 4000})
    frame = sensors()
    for piece in frame[:500].iter_slices(125):
        send_keyed(stream, piece)
        stream.run(FORMULA, key="@key", **OPTIONS)
    wait_until(lambda: [m.key() for m in stream.messages(".state")].count(b"progress/0") <= 2)
    send_keyed(stream, frame[500:])
    stream.run(FORMULA, key="@key", **OPTIONS)
    assert_library_predictions(stream, frame)


def test_river_survives_restarts_and_runs_apart_on_each_partition(stream, show):
    stream.create(partitions=2)
    frame, options = sensors(), {"compare": "river-sgd,river-bayes"}
    for piece in frame.iter_slices(300):
        stream.send(piece.to_dicts(), partition=0)
        stream.run("y ~ x + C(mode)", **options)
    expected = Regression("y ~ x + C(mode)", **options).predict_learn_many(frame)
    assert (
        pl.DataFrame(stream.read(".predictions")).select(expected.columns).rows() == expected.rows()
    )

    stream.send(frame[:50].to_dicts(), partition=1)
    stream.run("y ~ x + C(mode)", **options)
    assert "river-sgd runs apart on each of 2 partitions" in " ".join(show()[0]["notes"])
    with pytest.raises(LivefitError, match="use --key @key, one partition, or --compare"):
        stream.run(name=stream.topic + "-2", learner="river-sgd")
