import json
import subprocess
import threading
from collections import Counter

import polars as pl
import pytest
from confluent_kafka.admin import NewPartitions

from livefit import Regression
from livefit.engine import Partition
from livefit_worker.runtime import worker
from livefit_worker.settings.commands import RunSettings
from tests.support.answers import D, assert_fit_of_d
from tests.support.data import sensors
from tests.support.streams import wait_until


@pytest.mark.slow
def test_a_rebalance_loads_only_what_others_have_learnt(stream, monkeypatch):
    stream.create(2)
    frame, loads, load = sensors(keys="ab"), Counter(), Partition.load

    def counting(self, parts):
        loads[self.number] += len(parts)
        load(self, parts)

    def feed(start):
        for partition, key in enumerate("ab"):
            stream.send(
                frame[start : start + 200].filter(k=key).to_dicts(), key=key, partition=partition
            )
        wait_until(lambda: stream.committed() == start + 200)

    monkeypatch.setattr(Partition, "load", counting)
    given = {"brokers": stream.brokers, "topic": stream.topic, "key": "@key", "window": 70}
    settings, stop = RunSettings(formula="y ~ x", **given), threading.Event()
    (ours := threading.Thread(target=worker.run, args=(settings, stop))).start()
    try:
        feed(0)
        other = stream.start("y ~ x", "--key=@key", "--window=70")
        wait_until(lambda: stream.members() == [1, 1])
        feed(200)
        other.terminate()
        other.wait()
        feed(400)
    finally:
        stop.set()
        ours.join()
    assert len(+loads) == 1
    published = pl.DataFrame(stream.read(".predictions"), infer_schema_length=None)
    for [key], rows in frame.group_by("k"):
        expected = Regression("y ~ x", window=70).predict_learn_many(rows)
        assert published.filter(key=key).select(expected.columns).rows() == expected.rows()


def test_several_workers_make_one_model_and_log_json(stream, show):
    stream.create(3)
    parent = stream.start("y ~ x", "--workers=3", stderr=subprocess.PIPE, text=True)
    wait_until(lambda: stream.members() == [1, 1, 1])
    for index, row in enumerate(D):
        stream.send([row], partition=index % 3)
    wait_until(lambda: stream.committed() == 5)

    def all_predict_from_five_rows():
        sent = stream.committed() + 3
        for partition in range(3):
            stream.send([{"x": 6}], partition=partition)
        wait_until(lambda: stream.committed() == sent)
        return {p["partition"]: p["n"] for p in stream.read(".predictions")} == {0: 5, 1: 5, 2: 5}

    wait_until(all_predict_from_five_rows)
    parent.terminate()
    lines = list(map(json.loads, parent.communicate()[1].splitlines()))
    assert (parent.returncode, len({line["pid"] for line in lines}), stream.members()) == (0, 3, [])
    assert_fit_of_d(show())
    assert_fit_of_d(stream.read(".coefficients")[-1:])


def test_partitions_that_are_added_under_running_workers(stream, livefit, show):
    stream.send(D[:3])
    quick = "--client=metadata_max_age_ms=300"
    stream.start("y ~ x", quick)
    ordered = stream.start(
        "y ~ x", quick, "--window=3", f"--name={stream.topic}-2", stderr=subprocess.PIPE
    )
    wait_until(lambda: stream.committed() == 3)
    stream.admin.create_partitions([NewPartitions(stream.topic, 2)])[stream.topic].result()
    wait_until(lambda: stream.members() == [2])
    stream.send(D[3:], partition=1)
    wait_until(lambda: stream.committed() == 5)
    assert_fit_of_d(show())
    assert b"the topic has 2 partitions" in ordered.communicate()[1]
