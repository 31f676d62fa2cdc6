import random
import time

import polars as pl
import pytest
from pytest import approx

from livefit import LivefitError, Regression
from tests.support.answers import D, assert_fit_of_d, estimates
from tests.support.data import trips
from tests.support.streams import wait_until

ROWS = [{"id": f"trip-{i}", "x": row["x"]} for i, row in enumerate(D)]
LABELS = [{"id": f"trip-{i}", "y": row["y"]} for i, row in enumerate(D)]
LABELLED = ".labels"


def prepare(stream, partitions=1):
    for suffix in ("", LABELLED):
        stream.create(partitions, suffix, {"retention.ms": -1})
    return {"id": "id", "labels_topic": stream.topic + LABELLED}


def send(stream, suffix, rows, time=None, partitioner="murmur2_random"):
    producer = stream.producer({"partitioner": partitioner})
    for row in rows:
        stamp = round(1000 * row[time]) if time else 0
        producer.produce(stream.topic + suffix, stream.encoded(row), row["id"], timestamp=stamp)
    assert producer.flush(30) == 0


def test_all_labels_first_and_then_again(stream, livefit, show):
    options = prepare(stream, 4)
    for suffix, messages in ((LABELLED, LABELS), ("", ROWS), (LABELLED, LABELS[:1])):
        send(stream, suffix, messages)
        stream.run(**options)
    assert_fit_of_d(show())
    [reject] = stream.read(".rejects")
    assert (reject["topic"], reject["reason"][:11]) == (options["labels_topic"], "a duplicate")
    assert "5 labels matched, 0 rows never labelled" in livefit("show", *stream.flags).out


def test_producers_that_hash_differently_raise_an_alarm(stream, caplog):
    options = prepare(stream, 4)
    send(stream, "", ROWS[2:3])
    send(stream, LABELLED, LABELS[2:3], partitioner="consistent_random")
    stream.run(**options)
    assert "rows are partitioned by murmur2 (Java, kafka-python) and labels by CRC32" in caplog.text


def test_unequal_partitions_are_refused(stream):
    stream.create(2)
    stream.create(3, LABELLED)
    with pytest.raises(LivefitError, match=r"has 2 partitions and .* has 3"):
        stream.run(id="id", labels_topic=stream.topic + LABELLED)


def test_what_waits_expires_on_an_idle_stream(stream, livefit):
    options = prepare(stream)
    send(stream, "", ROWS[:1])
    send(stream, LABELLED, LABELS[1:2])
    stream.start("y ~ x", "--id=id", "--labels-topic", options["labels_topic"], "--label-wait=1s")
    wait_until(lambda: stream.committed() == 2)
    [reject] = wait_until(lambda: stream.messages(".rejects"))
    assert (reject.key(), b"unmatched" in reject.value()) == (b"trip-1", True)
    wait_until(lambda: "1 rows never labelled" in livefit("show", *stream.flags).out)


def test_a_backlog_is_read_in_the_order_of_time(stream):
    options, frame = prepare(stream), trips(20_000)
    labels = frame.drop_nulls("y").sort("known")
    send(stream, LABELLED, labels.select("id", "y", "known").to_dicts(), "known")
    send(stream, "", frame.drop("y").to_dicts(), "t")
    small = {"max_partition_fetch_bytes": 1000}
    stream.run(**options, label_wait="40s", client=small)
    known = (1000 * labels["known"]).round().search_sorted(1000 * frame["t"])
    assert [prediction["n"] for prediction in stream.read(".predictions")] == known.to_list()


@pytest.mark.slow
def test_the_join_through_random_kills(stream, show):
    options, frame, chance = prepare(stream, 2), trips(3000), random.Random(0)
    formula, flags = "log(y) ~ x + C(zone)", ["--id=id", "--labels-topic", options["labels_topic"]]
    labels = frame.drop_nulls("y").sample(fraction=1, shuffle=True, seed=0)
    pieces = zip(frame.drop("y").iter_slices(750), labels.iter_slices(675), strict=True)
    for rows, late in pieces:
        before, worker = stream.committed(), stream.start(formula, *flags)
        send(stream, "", rows[:375].to_dicts())
        send(stream, LABELLED, late[:300].to_dicts())
        wait_until(lambda before=before: stream.committed() >= before + 675)
        send(stream, "", rows[375:].to_dicts())
        send(stream, LABELLED, late[300:].to_dicts())
        time.sleep(chance.uniform(0, 0.03))
        worker.kill()
    stream.run(formula, **options)

    published = pl.DataFrame(stream.read(".predictions"), infer_schema_length=None)
    assert sorted(published["id"]) == sorted(frame["id"])
    assert stream.read(".rejects") == []
    (model := Regression(formula)).learn_many(frame)
    [document] = show()
    assert estimates(document) == approx(list(model.fit().coefficients.values()), rel=1e-13)
    scored = published.filter(status="ok").join(labels, on="id")
    errors = scored["y"].log() - scored["prediction"]
    assert document["scores"]["lifetime"]["mae"] == approx(errors.abs().mean())
