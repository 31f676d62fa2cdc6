"""What a worker says of itself while things go wrong around it."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from livefit import LivefitError
from livefit_worker.local.broker import free_ports, local_kafka
from tests.support.answers import D
from tests.support.marks import sampled
from tests.support.registry import avro_record
from tests.support.streams import Stream, wait_until


class Watched:
    """A worker in a process of its own, with its log and its metrics."""

    def __init__(self, stream, folder, *flags):
        [port], self._log = free_ports([0]), folder / "log"
        self._url = f"http://127.0.0.1:{port}"
        with self._log.open("w") as log:
            self.process = stream.start("y ~ x", f"--metrics-port={port}", *flags, stderr=log)
        wait_until(lambda: self.is_ready, 120)

    @property
    def is_ready(self):
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{self._url}/readyz").status_code == 200

    @property
    def log(self):
        return "\n".join(json.loads(line)["message"] for line in self._log.read_text().splitlines())

    def metric(self, name, **labels):
        """The sum over the other labels, or None without any series."""
        families = text_string_to_metric_families(httpx.get(f"{self._url}/metrics").text)
        samples = [s for family in families for s in family.samples if s.name == f"livefit_{name}"]
        values = [s.value for s in samples if labels.items() <= s.labels.items()]
        return sum(values) if values else None


def test_a_renamed_field_raises_an_alarm_and_is_counted(stream, tmp_path):
    stream.create(3)
    worker = Watched(stream, tmp_path)
    stream.send([*D * 40, {"x": 1}, b"junk"])
    wait_until(lambda: worker.metric("predictions_total") == 201)
    assert worker.metric("alarm") == 0
    stream.send([{"X": row["x"], "y": row["y"]} for row in D * 20])
    wait_until(
        lambda: worker.metric("predictions_by_status_total", status="missing_feature") == 100
    )
    assert worker.metric("alarm", kind="missing_field") == 1
    assert "no field 'x': did you mean 'X'?" in worker.log
    reasons = {"missing_feature": 100, "no_target": 1, "rejected": 1}
    assert {r: worker.metric("unlearnt_total", reason=r) for r in reasons} == reasons
    assert worker.metric("unlearnt_total") + worker.metric("learnt_total") == 302
    assert worker.metric("predictions_by_status_total") == 301

    for partition in range(3):
        stream.send([{"x": 1, "price": 2}] * 50, partition=partition)
    wait_until(lambda: worker.metric("alarm") == 0)
    wait_until(lambda: "only predicted, as there is no field 'y'" in worker.log)


@pytest.mark.slow
def test_lag_grows_while_the_registry_is_down(stream, registry, tmp_path):
    stream.create()
    message = registry.serializer(avro_record(x="int", y="int"))(D[0])
    worker, registry.is_down = Watched(stream, tmp_path, "--schema-registry", registry.url), True
    stream.send([message])
    wait_until(lambda: worker.metric("alarm", kind="registry"))
    stream.send([message] * 9)
    wait_until(lambda: worker.metric("lag") == 10)
    assert not worker.is_ready
    registry.is_down = False
    wait_until(lambda: worker.is_ready and worker.metric("lag") == 0)


@pytest.mark.parametrize("is_long", [False, True], ids=["briefly", "past its session"])
@pytest.mark.slow
def test_a_frozen_worker_whose_topic_is_made_again(stream, tmp_path, show, is_long):
    stream.send(D * 20)
    worker = Watched(stream, tmp_path)
    wait_until(lambda: stream.committed() == 100)
    worker.process.send_signal(signal.SIGSTOP)
    if is_long:
        wait_until(lambda: not stream.members())
    stream.delete()
    stream.create()
    stream.send(D * 30)
    worker.process.send_signal(signal.SIGCONT)
    assert worker.process.wait(60) == 2
    assert (
        "the topic has been made again: --accept-gap" in worker.log or "was deleted" in worker.log
    )
    assert show()[0]["n"] == 100
    stream.run(accept_gap=True)
    assert show()[0]["n"] == 250


@pytest.mark.parametrize("has_successor", sampled([True, False], 2))
def test_a_frozen_worker_whose_pipeline_is_reset(stream, tmp_path, livefit, show, has_successor):
    stream.send(D)
    worker = Watched(stream, tmp_path)
    wait_until(lambda: stream.committed() == 5)
    worker.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: livefit("reset", *stream.flags, "--yes").status == 0)
    wait_until(lambda: f"{stream.topic}.state" not in stream.admin.list_topics().topics)
    if has_successor:
        stream.run("y ~ 1")
    stream.send(D)
    worker.process.send_signal(signal.SIGCONT)
    assert worker.process.wait(60) == 2
    assert "was the pipeline reset?" in worker.log
    if has_successor:
        assert [(d["formula"], d["n"]) for d in show()] == [("y ~ 1", 5)]
    else:
        assert f"{stream.topic}.state" not in stream.admin.list_topics().topics


@pytest.mark.slow
def test_an_idle_worker_whose_state_is_deleted(stream, tmp_path):
    stream.send(D)
    worker = Watched(stream, tmp_path)
    wait_until(lambda: stream.messages(".coefficients"))
    time.sleep(2)  # until it has nothing more to commit
    stream.delete(".state")
    assert worker.process.wait(30) == 2
    assert "was deleted while this worker ran" in worker.log


@pytest.mark.slow
def test_a_broker_that_dies_and_comes_back_without_the_end_of_its_log(tmp_path, livefit, serve):
    folders = []

    def note_folder(settings):
        folders.append(Path(settings["log.dirs"]))
        return {"transaction.max.timeout.ms": 60_000}

    with (
        local_kafka(adjust=note_folder) as kafka,
        contextlib.closing(Stream(kafka.brokers, "t")) as stream,
    ):
        stream.send(D * 180)
        log = next((folders[0] / "t-0").glob("*.log"))
        size = log.stat().st_size
        stream.send(D * 20)
        for name in ("shorter", "regrown"):
            stream.run(name=name)
        with pytest.raises(LivefitError, match=r"refuses a timeout.*--failover-s"):
            stream.run(failover_s=100)
        worker = Watched(stream, tmp_path, "--name=idle")
        _, page = serve("dashboard", "--brokers", kafka.brokers, "--name=idle", "--http-port=0")
        wait_until(
            lambda: worker.metric("learnt_total") == 1000 and httpx.get(page + "readyz").is_success
        )

        kafka.nodes[0].kill()
        died = time.monotonic()
        wait_until(lambda: not worker.is_ready and "has not answered" in worker.log, 30)
        wait_until(
            lambda: httpx.get(page + "readyz").status_code == 503, died + 30 - time.monotonic()
        )
        assert (worker.metric("ready"), worker.metric("lag")) == (0, None)

        os.truncate(log, size)
        kafka.nodes[0].start()
        kafka.wait_until_started()
        stream.reconnect()
        assert worker.process.wait(90) == 2
        assert "has since lost offsets 900 to 999" in worker.log
        for name, more in (("shorter", 0), ("regrown", 150)):
            stream.send(D * (more // 5))
            with pytest.raises(LivefitError, match=r"lost offsets 900 to 999.*from offset 900"):
                stream.run(name=name)
            stream.run(name=name, accept_gap=True)
            [document] = livefit("show", "--brokers", kafka.brokers, "--name", name, "--json").json
            assert document["n"] == 1000 + more


def test_it_runs_where_the_system_has_no_sighup_or_nice(stream):
    stream.send(D)
    worker = stream.start(
        "y ~ x",
        "--dashboard",
        "--http-port=0",
        module="tests.support.without_posix",
        stderr=subprocess.PIPE,
        text=True,
    )
    assert any("dashboard: http" in line for line in worker.stderr)
    wait_until(lambda: stream.committed() == 5)
    worker.terminate()
    assert worker.wait(30) == 0
