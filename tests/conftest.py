import contextlib
import json
import os
import re
import subprocess
import sys
import threading
import uuid
from typing import NamedTuple

import pytest

from benchmarks.harness import SHARED_DATA
from livefit_worker.cli.main import main
from livefit_worker.kafka.cluster import connect
from livefit_worker.local.broker import QUICK_SETTINGS, local_kafka
from livefit_worker.local.jars import MissingToolError
from livefit_worker.runtime import worker
from livefit_worker.runtime.health import Health
from livefit_worker.settings.cluster import ClusterSettings
from livefit_worker.settings.commands import RunSettings
from tests.support.registry import MockRegistry
from tests.support.streams import Stream


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        unavailable("needs the NIST and UCI data sets in ../shared/data")
    return SHARED_DATA


def pytest_configure(config):
    """Tests that run in parallel share one broker, and one compilation of the kernels."""
    # The tests' brokers are too short-lived for Java's optimising compiler to earn its time.
    os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
    if config.getoption("numprocesses") and not hasattr(config, "workerinput"):
        config.add_cleanup((stack := contextlib.ExitStack()).close)
        with (
            subprocess.Popen([sys.executable, "-m", "livefit_worker.warm_up"]),
            contextlib.suppress(MissingToolError),
        ):
            os.environ["LIVEFIT_TEST_BROKERS"] = real_kafka(stack)


@pytest.fixture(scope="session")
def brokers():
    with contextlib.ExitStack() as stack:
        try:
            yield real_kafka(stack)
        except MissingToolError as error:
            unavailable(f"no LIVEFIT_TEST_BROKERS, no Docker engine, and {error}")


def real_kafka(stack):
    """The one named in the environment, else a container, else a local one."""
    if address := os.environ.get("LIVEFIT_TEST_BROKERS"):
        return address
    if docker_runs():
        return stack.enter_context(kafka_container()).get_bootstrap_server()
    return stack.enter_context(local_kafka()).brokers


def docker_runs():
    import docker

    try:
        with contextlib.closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except docker.errors.DockerException:
        return False


def kafka_container():
    from testcontainers.community.kafka import KafkaContainer

    container = KafkaContainer("confluentinc/cp-kafka:7.9.0").with_kraft()
    one_node = {"transaction.state.log.replication.factor": 1, "transaction.state.log.min.isr": 1}
    for name, value in (QUICK_SETTINGS | one_node).items():
        container.with_env("KAFKA_" + name.upper().replace(".", "_"), str(value))
    return container


@pytest.fixture
def stream(brokers):
    """An input topic of its own, made on first use, and the pipeline of the same name."""
    with contextlib.closing(Stream(brokers, f"test-{uuid.uuid4().hex[:12]}")) as stream:
        yield stream


@pytest.fixture
def start_worker(stream):
    """Starts a worker on a thread, and returns its health."""
    with contextlib.ExitStack() as stack:

        def start(formula="y ~ x", **options):
            given = {"brokers": stream.brokers, "topic": stream.topic, "failover_s": 4} | options
            settings, stop = RunSettings(formula=formula, **given), threading.Event()
            health = Health()
            (thread := threading.Thread(target=worker.run, args=(settings, stop, health))).start()
            stack.callback(thread.join)
            stack.callback(stop.set)
            return health

        yield start


@pytest.fixture
def cluster(brokers):
    with connect(ClusterSettings(brokers=brokers)) as cluster:
        yield cluster


@pytest.fixture
def registry():
    with contextlib.closing(MockRegistry()) as registry:
        yield registry


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """A user's mistake is one line, and exit status 2."""
        assert self.status == 2
        [line] = self.err.splitlines()
        return line


@pytest.fixture
def livefit(capsys):
    """Run a command in this process."""

    def run(*arguments):
        capsys.readouterr()
        return Finished(main(list(map(str, arguments))), *capsys.readouterr())

    return run


@pytest.fixture
def serve():
    """Start a command that serves HTTP, and return its process and the address that it logs."""
    with contextlib.ExitStack() as stack:

        def start(*arguments, label="dashboard", **popen):
            command = [sys.executable, "-m", "livefit_worker", *map(str, arguments)]
            process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **popen)
            stack.enter_context(process)
            stack.callback(process.kill)
            for line in process.stderr:
                if found := re.search(rf"{label}: (http://.*/)", line):
                    return process, found[1]
            pytest.fail(f"it ended with status {process.wait()}")

        yield start


@pytest.fixture
def show(livefit, stream):
    """The documents that `livefit show` prints for the test's pipeline."""
    return lambda *flags: livefit("show", *stream.flags, "--json", *flags).json
