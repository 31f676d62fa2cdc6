import json
import os
import socket
import time

import confluent_kafka as ck
import numpy as np
import pytest
from confluent_kafka.admin import NewPartitions
from pytest import approx

from livefit import LivefitError, Regression
from livefit_worker.messages import PredictionMessage, Reject
from tests.support.answers import D, assert_fit_of_d, estimates
from tests.support.streams import wait_until


def noisy_rows(count, keys="a"):
    random = np.random.default_rng(count)
    return [
        {"k": keys[i % len(keys)], "x": x, "y": 1 + 2 * x + noise}
        for i, (x, noise) in enumerate(random.normal(size=(count, 2)).tolist())
    ]


def library_fit(rows):
    model = Regression("y ~ x")
    for row in rows:
        model.learn_one(row)
    return approx(list(model.fit().coefficients.values()), rel=1e-14)


def test_predictions_coefficients_and_sums(stream, show):
    stream.send([*D, {"x": 6, "trip": 2**63}], key=b"\xffkept")
    stream.run(id="trip")

    messages = stream.messages(".predictions")
    assert [message.key() for message in messages] == [b"\xffkept"] * 6
    last = PredictionMessage.model_validate_json(messages[-1].value())
    assert last.model_dump(exclude_none=True) == approx(
        {"id": str(2**63), "prediction": 5.8, "lower": 1.675078, "upper": 9.924922, "n": 5}
        | {"status": "ok", "partition": 0, "offset": 5}
    )
    assert_fit_of_d(show())
    assert stream.read(".coefficients")[-1:] == show()
    assert show("--sums")[0]["sums"]["sum(x*y)"] == 66


def test_bad_messages_are_rejected_once_with_their_bytes(stream, show):
    bad = [b'{"x": 1, "y"', b"\xff\xfe", b"", b"[1, 2]", b'{"x": 1, "y": 1}{"x": 2, "y": 2}']
    stream.send([message for pair in zip(bad, D, strict=True) for message in pair])
    stream.run()
    stream.run()
    assert_fit_of_d(show())
    rejects = [Reject(**message) for message in stream.read(".rejects")]
    assert [(r.offset, r.original_bytes) for r in rejects] == list(
        zip(range(0, 10, 2), bad, strict=True)
    )
    assert {(reject.topic, reject.partition) for reject in rejects} == {(stream.topic, 0)}
    assert [prediction["offset"] for prediction in stream.read(".predictions")] == [1, 3, 5, 7, 9]


def test_pretty_printing_strings_and_a_tombstone(stream, livefit):
    messages = [json.dumps({k: str(v) for k, v in row.items()}, indent=2).encode() for row in D]
    stream.send([*messages[:2], None, *messages[2:]], key=b"k")
    stream.run()
    shown = livefit("show", *stream.flags, "--json")
    assert_fit_of_d(shown.json)
    assert "5 predictions, 5 learnt, 0 rejects, 1 tombstones" in shown.err


def test_huge_records_do_not_stop_the_stream(stream, show):
    stream.create(config={"max.message.bytes": 5_000_000})
    producer, huge = stream.producer({"message.max.bytes": 5_000_000}), os.urandom(3_000_000)
    stream.send([huge], producer)
    stream.send(D[:1], producer, key=huge)
    stream.send(D, producer)
    stream.run()
    assert_fit_of_d(show())
    value, key = (Reject(**message) for message in stream.read(".rejects"))
    assert (value.size, value.truncated) == (3_000_000, True)
    assert value.original_bytes == huge[: max(len(value.original_bytes), 100_000)]
    assert "message key is longer" in key.reason


def test_a_log_that_ends_in_a_marker(stream, show):
    producer = stream.producer({"transactional.id": stream.topic})
    producer.init_transactions()
    producer.begin_transaction()
    stream.send(D, producer)
    producer.commit_transaction()
    stream.run()
    stream.run()
    assert_fit_of_d(show())
    assert stream.committed() == 6


def test_a_gap_stops_the_worker_until_it_is_accepted(stream, show):
    stream.send(D[:3])
    stream.run()
    stream.send(noisy_rows(7) + D[3:])
    [deleted] = stream.admin.delete_records([ck.TopicPartition(stream.topic, 0, 10)]).values()
    deleted.result()
    with pytest.raises(LivefitError, match="offsets 3 to 9 were deleted unread: --accept-gap"):
        stream.run()
    stream.run(accept_gap=True)
    assert_fit_of_d(show())


def test_a_model_that_spans_partitions_is_one_model(stream, show):
    stream.create(partitions=3)
    rows = noisy_rows(300, "ab")
    for restart in (rows[:150], rows[150:]):
        for partition in range(3):
            stream.send(restart[partition::3], partition=partition)
        stream.run(key="k")
    published = {document["key"]: document for document in stream.read(".coefficients")}
    predictions = stream.read(".predictions")
    for key in "ab":
        [document] = show("--key", key)
        assert estimates(document) == library_fit(row for row in rows if row["k"] == key)
        assert estimates(published[key]) == approx(estimates(document), rel=1e-15)
        assert sorted(p["n"] for p in predictions if p["key"] == key) == list(range(150))


def test_the_message_key_as_the_model_key(stream, show):
    stream.send(D, key="é/1")
    stream.send(D[:1])
    stream.run(key="@key")
    assert_fit_of_d(show("--key", "é/1"))
    assert [reject["reason"] for reject in stream.read(".rejects")] == ["@key is missing"]


def test_the_dot_is_spelt_out_once(stream, show):
    stream.send([b"junk", *D[:3]])
    stream.run("y ~ .")
    stream.send([row | {"newcomer": 1} for row in D[3:]])
    stream.run("y ~ .")
    assert_fit_of_d(show())


def test_where_a_new_pipeline_starts(stream, livefit):
    now_ms = int(time.time() * 1000)
    stream.send(noisy_rows(3), timestamp=now_ms - 60_000)
    stream.run(**{"from": "latest"})
    stream.send(D, timestamp=now_ms)
    stream.run(**{"from": "latest"})
    assert_fit_of_d(livefit("show", *stream.flags, "--json").json)

    timed = stream.topic + "-timed"
    since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now_ms / 1000 - 30))
    stream.run(name=timed, **{"from": since})
    assert_fit_of_d(livefit("show", "--brokers", stream.brokers, "--name", timed, "--json").json)


def test_partitions_added_later(stream, show):
    stream.send(D[:3])
    stream.run()
    stream.admin.create_partitions([NewPartitions(stream.topic, 2)])[stream.topic].result()
    wait_until(lambda: len(stream.admin.list_topics().topics[stream.topic].partitions) == 2)
    stream.send(D[3:], partition=1)
    stream.run()
    assert_fit_of_d(show())


def test_a_changed_model_is_refused_until_a_reset(stream, livefit, show):
    stream.send(D)
    stream.run("y ~ x - 1")
    with pytest.raises(LivefitError, match=r"formula 'y ~ x - 1', not 'y ~ x'.*livefit reset"):
        stream.run()
    with pytest.raises(LivefitError, match="key None, not 'k'"):
        stream.run("y~0+x", key="k")
    assert livefit("reset", *stream.flags, "--yes").status == 0
    stream.run()
    assert_fit_of_d(show())


def test_a_running_worker_is_shown_is_not_reset_and_stops_cleanly(stream, livefit, show):
    stream.send(D)
    worker = stream.start("y ~ x")
    wait_until(lambda: stream.committed() == 5)
    assert_fit_of_d(show())
    assert "stop them first" in livefit("reset", *stream.flags, "--yes").error

    started = time.monotonic()
    producer = stream.producer()
    for row in noisy_rows(100):
        stream.send([row], producer)
        time.sleep(0.02)
    wait_until(lambda: stream.committed() == 105)
    worker.terminate()
    assert worker.wait(30) == 0
    assert stream.members() == []
    documents = stream.read(".coefficients")
    assert documents[-1]["n"] == 105
    assert len(documents) <= time.monotonic() - started + 3


def test_two_workers_share_one_model(stream, show):
    stream.create(partitions=2)
    rows = noisy_rows(400)
    first = stream.start("y ~ x")
    stream.send(rows[:50], partition=0)
    stream.send(rows[50:100], partition=1)
    wait_until(lambda: stream.committed() == 100)
    stream.start("y ~ x")
    wait_until(lambda: stream.members() == [1, 1])
    stream.send(rows[100:200], partition=0)
    stream.send(rows[200:300], partition=1)
    wait_until(lambda: [d["n"] for d in stream.read(".coefficients")[-1:]] == [300])

    first.terminate()
    stream.send(rows[300:350], partition=0)
    stream.send(rows[350:], partition=1)
    wait_until(lambda: stream.committed() == 400)
    assert estimates(show()[0]) == library_fit(rows)
    origins = [(p["partition"], p["offset"]) for p in stream.read(".predictions")]
    assert origins == [(partition, offset) for partition in (0, 1) for offset in range(200)]


def test_lost_state_stops_the_worker(stream):
    stream.send(D)
    stream.run()
    stream.delete(".state")
    with pytest.raises(LivefitError, match=r"has committed offsets.*livefit reset"):
        stream.run()


def test_a_state_topic_that_would_expire_is_refused(stream):
    stream.create()
    stream.create(suffix=".state")
    with pytest.raises(LivefitError, match=r"cleanup\.policy"):
        stream.run()


def test_a_missing_topic_is_named_and_not_created(stream, livefit):
    with pytest.raises(LivefitError, match=f"no topic '{stream.topic}'"):
        stream.run()
    assert "there is no pipeline" in livefit("show", *stream.flags).error
    assert not [t for t in stream.admin.list_topics().topics if t.startswith(stream.topic)]


@pytest.mark.timeout(30)
@pytest.mark.slow
def test_an_unreachable_broker(livefit):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        error = livefit("show", "--brokers", address, "--name", "n").error
    assert f"no Kafka broker answers at {address}" in error


def test_an_input_topic_that_was_made_again(stream, show):
    stream.send(D[:2])
    stream.run()
    stream.delete()
    stream.create()
    stream.send(D[2:])
    with pytest.raises(LivefitError, match="made again: --accept-gap"):
        stream.run()
    stream.run(accept_gap=True)
    assert_fit_of_d(show())


def test_another_program_s_topic_is_neither_used_nor_reset(stream, livefit):
    stream.create()
    stream.create(suffix=".state", config={"cleanup.policy": "compact"})
    producer = stream.producer()
    producer.produce(stream.topic + ".state", b"precious", b"theirs")
    producer.flush()
    with pytest.raises(LivefitError, match="another program's data: change --name"):
        stream.run()
    assert "another program's data" in livefit("reset", *stream.flags, "--yes").error
    assert [message.value() for message in stream.messages(".state")] == [b"precious"]
