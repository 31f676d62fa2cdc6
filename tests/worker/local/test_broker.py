import shutil
import socket
import subprocess
import sys

import confluent_kafka.admin
import pytest

from livefit import LivefitError
from livefit_worker.local import jars
from livefit_worker.local.broker import HOST, local_kafka
from tests.conftest import unavailable


@pytest.fixture
def java():
    try:
        return jars.java_command()[0]
    except jars.MissingToolError as error:
        unavailable(str(error))


@pytest.mark.slow
def test_the_broker_serves_until_it_is_stopped(java):
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "livefit_worker", "broker", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as broker:
        try:
            address = broker.stdout.readline().strip()
            admin = confluent_kafka.admin.AdminClient(
                {"bootstrap.servers": address, "log_level": 0}
            )
            nodes = admin.list_topics(timeout=30).brokers.values()
            assert [(node.host, node.port) for node in nodes] == [(HOST, port)]
        finally:
            broker.terminate()
    assert broker.returncode == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((HOST, port))


@pytest.mark.slow
def test_the_demo_through_kafka(java, livefit):
    out = livefit("demo", "--kafka", "--no-dashboard").out
    assert "1,257 predictions read back" in out
    assert livefit("demo", "--no-dashboard").out.splitlines()[0] in out


def test_a_port_that_is_taken(java):
    with socket.create_server((HOST, 0)) as taken, pytest.raises(LivefitError, match="--port"):
        local_kafka(taken.getsockname()[1]).__enter__()


def test_without_java(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(LivefitError, match=r"needs Java 25 or later.*apt install"):
        jars.java_command()


def test_without_maven(java, monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "which", {"java": java}.get)
    monkeypatch.setattr(jars.platformdirs, "user_cache_path", lambda *_, **__: tmp_path)
    with pytest.raises(LivefitError, match=r"needs Maven.*apt install maven"):
        jars.java_command()
