"""A pipeline starts where it is told to, on input that it can use, or it says why not."""

import json
import signal
import struct
import subprocess

import confluent_kafka as ck
import pytest

from livefit import LivefitError
from livefit_worker.kafka import internals
from livefit_worker.runtime import trial
from tests.support.answers import D, assert_fit_of_d, estimates
from tests.support.registry import avro_record
from tests.support.streams import wait_until


@pytest.fixture
def run(livefit, stream):
    """`livefit run` in this process, to the end of the input."""
    place = ["--topic", stream.topic, *stream.flags, "--until-end"]
    return lambda *flags, formula="y ~ x": livefit("run", formula, *place, *flags)


def fatal(finished):
    entry = json.loads(finished.error)
    assert entry["level"] == "error"
    return entry["message"]


def test_from_an_offset(stream, run, show):
    stream.send([{"x": 9, "y": 9}] * 1100 + D)
    assert "partition 0 of" in fatal(run("--from=1798761600"))
    assert "whole offset" in fatal(run("--from=-5"))
    for _ in range(2):  # the same command restarts it
        assert run("--from=1100").status == 0
    assert_fit_of_d(show())
    for other in ("earliest", "1102", "2027-01-01"):
        assert "carries on only without --from" in fatal(run("--from", other))
    assert run().status == 0


def test_a_flag_is_not_given_twice(run):
    assert "--topic takes one value" in fatal(run("--topic=other"))


@pytest.mark.parametrize(("moved_to", "rows"), [(2, 10), (8, 7)])
def test_a_group_whose_offsets_were_moved(stream, run, show, moved_to, rows):
    stream.send(D)
    assert run().status == 0
    stream.send(D)
    moved = [ck.TopicPartition(stream.topic, 0, moved_to)]
    request = [ck.ConsumerGroupTopicPartitions(f"livefit.{stream.topic}", moved)]
    [answer] = stream.admin.alter_consumer_group_offsets(request).values()
    answer.result()
    assert f"the group's offset was moved to {moved_to}" in fatal(run())
    assert show()[0]["n"] == 5
    assert (run("--accept-gap").status, run().status) == (0, 0)
    assert show()[0]["n"] == rows


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ ."])
def test_a_forgotten_registry_commits_nothing(stream, run, show, registry, formula):
    stream.create(3)
    stream.send(map(registry.serializer(avro_record(x="int", y="int")), D * 240))
    assert "none of the first 1,000 messages" in (error := fatal(run(formula=formula)))
    assert "add --schema-registry" in error
    assert (stream.committed(), stream.read(".rejects")) == (0, [])
    assert run("--schema-registry", registry.url, formula=formula).status == 0
    assert show()[0]["n"] == 1200


def test_a_mistake_in_the_formula_leaves_no_pipeline_behind(stream, run, show):
    stream.send([row | {"size": row["x"], "rate %": "ab"[row["x"] % 2]} for row in D] * 200)
    assert "did you mean 'size'" in fatal(run(formula="y ~ sise"))
    assert "a category needs C(`rate %`)" in fatal(run(formula="y ~ `rate %`"))
    assert run(formula="y ~ C(`rate %`)").status == 0
    assert show()[0]["n"] == 1000


def test_first_messages_that_are_just_bad(stream, run, show):
    stream.send([b"junk"] * 1000 + D)
    assert "--accept-gap goes on" in fatal(run())
    assert run("--accept-gap").status == 0
    assert_fit_of_d(show())


def test_one_good_message_among_the_first_passes(stream, run, show):
    stream.create(2)
    stream.send([b"junk"] * 1500, partition=0)
    stream.send([b"junk"] * 999 + D, partition=1)
    assert run().status == 0
    assert_fit_of_d(show())


def test_a_live_pipeline_that_can_use_nothing_stops_before_it_commits(stream):
    stream.create(2)
    worker = stream.start("y ~ x", stderr=subprocess.PIPE, text=True)
    next(line for line in worker.stderr if "reading partitions" in line)
    stream.send([b"junk"] * 600)
    next(line for line in worker.stderr if "waiting for a first message" in line)
    stream.send([b"junk"] * 600)
    assert worker.wait(60) == 2
    assert "none of the first 1,000" in json.loads(worker.stderr.readlines()[-1])["message"]
    assert (stream.committed(), stream.read(".rejects")) == (0, [])


@pytest.mark.slow
def test_a_few_bad_messages_on_a_live_pipeline_are_rejected_in_the_end(stream):
    stream.send([b"junk"] * 3)
    worker = stream.start("y ~ x")
    wait_until(lambda: stream.committed() == 3, 60 + trial.QUIET_S)
    worker.send_signal(signal.SIGTERM)
    assert (worker.wait(30), len(stream.read(".rejects"))) == (0, 3)


@pytest.mark.parametrize(
    ("first", "flags"), [(20270101, []), (46388, ["--time-unit=t=spreadsheet"])]
)
def test_dates_as_numbers_through_a_restart(stream, run, show, first, flags):
    rows = [{"t": first + i, "x": i + 1, "y": (i + 1) * (1 if i < 3 else 10)} for i in range(6)]
    stream.send(rows[:3])
    if flags:
        assert "--time-unit t=spreadsheet" in fatal(run("--time=t", "--window=3d"))
    assert run("--time=t", "--window=3d", *flags).status == 0
    stream.send(rows[3:])
    assert run("--time=t", "--window=3d").status == 0
    assert (estimates(show()[0]), show()[0]["n"]) == ([0, 10], 3)


def test_a_restart_before_the_first_time_settles_nothing(stream, run, show):
    for rows in ([D[0]], [{"t": 20270104 + i, "x": 0, "y": i} for i in range(2)]):
        stream.send(rows)
        assert run(formula="y ~ C(weekday(t))").status == 0
    assert estimates(show()[0]) == [0, 1]


def test_labels_are_tried_too(stream, run, registry, show):
    stream.create(suffix="-labels")
    stream.send([{"id": i, "x": i} for i in range(1200)])
    producer, write = stream.producer(), registry.serializer(avro_record(id="int", y="int"))
    flags = ["--id=id", f"--labels-topic={stream.topic}-labels"]
    assert run(*flags).status == 0
    for i in range(1200):
        producer.produce(f"{stream.topic}-labels", write({"id": i, "y": 2 * i}))
    producer.flush()
    for name in (stream.topic, f"{stream.topic}-new"):
        with pytest.raises(LivefitError, match=r"messages of \S+-labels.*add --schema-registry"):
            stream.run(name=name, id="id", labels_topic=f"{stream.topic}-labels")
    assert run(*flags, "--schema-registry", registry.url).status == 0
    assert (show()[0]["n"], stream.read(".rejects")) == (1200, [])


def test_an_open_transaction_does_not_hold_up_a_new_pipeline(stream):
    producer = stream.producer({"transactional.id": stream.topic})
    producer.init_transactions()
    producer.begin_transaction()
    stream.send(D, producer)
    stream.start("y ~ x")
    wait_until(lambda: stream.members() == [1], 45)
    producer.commit_transaction()
    wait_until(lambda: stream.committed() >= 5)


def test_half_a_character_is_one_reject(stream, run, show):
    stream.send([*D, rb'{"x": "\ud800", "y": 1}'])
    assert (run().status, len(stream.read(".rejects"))) == (0, 1)
    assert_fit_of_d(show())


def test_java_long_keys(stream, run, show):
    producer = stream.producer()
    for key in range(1000):
        producer.produce(stream.topic, json.dumps(D[0]), struct.pack(">q", key))
    producer.flush()
    assert run("--key=@key").status == 0
    assert [document["key"] for document in show()] == list(map(str, range(1000)))
    for flags in ([], ["--key-format=long"]):
        stream.send([D[0]], key=struct.pack(">q", 20_000_000))
        assert run("--key=@key", *flags).status == 0
    [reject] = stream.read(".rejects")
    assert ("say --key-format long" in reject["reason"], show()[-1]["key"]) == (True, "20000000")


def test_an_old_kafka_is_refused(stream, run, monkeypatch):
    monkeypatch.setattr(internals, "metadata_version", lambda admin: 9)
    assert "older than 2.8" in fatal(run())


def test_a_broker_s_refusal_is_one_line_with_its_reason(stream, livefit, tmp_path):
    stream.send(D, key="k")
    stream.create(suffix="_clash.state")
    flags = ["--brokers", stream.brokers, "--topic", stream.topic, "--until-end"]
    error = fatal(livefit("run", "y ~ x", *flags, "--name", f"{stream.topic}.clash"))
    assert "cannot be created" in error
    assert "collides with existing topic" in error
    assert len(error) < 400

    stream.create(suffix=".keyed", config={"cleanup.policy": "compact"})
    (tmp_path / "d").write_text("x\n1\n")
    error = livefit(
        "send", tmp_path / "d", flags[0], flags[1], f"--topic={stream.topic}.keyed"
    ).error
    assert "without key" in error
    assert len(error) < 400
