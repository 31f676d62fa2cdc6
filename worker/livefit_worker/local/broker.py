"""Running KRaft nodes on loopback, with their data in a temporary folder."""

import base64
import contextlib
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from livefit.errors import LivefitError
from livefit_worker.local.jars import java_command

HOST = "127.0.0.1"
START_TIMEOUT_S = 120

QUICK_SETTINGS = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "log.cleaner.backoff.ms": 500,
}
"""A small cluster need not wait as long as a large one."""


Properties = dict[str, Any]


class Node:
    """One Kafka process."""

    def __init__(self, java: list[str], folder: Path, settings: Properties) -> None:
        self._java, self._config, self._log = java, folder / "properties", folder / "log"
        folder.mkdir()
        self._config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        self.process: subprocess.Popen[bytes] | None = None

    def format(self, cluster_id: str) -> None:
        tool = [*self._java, "-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool"]
        command = [*tool, "format", "-t", cluster_id, "-c", str(self._config)]
        # In sessions of their own, so that Ctrl-C reaches only this process, which tidies up.
        done = subprocess.run(command, capture_output=True, text=True, start_new_session=True)
        if done.returncode:
            raise LivefitError(f"Kafka could not format its storage: {done.stderr[:300]}")

    def start(self) -> None:
        command = [*self._java, "kafka.Kafka", str(self._config)]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def check(self) -> None:
        if self.process and self.process.poll() is not None:
            lines = self._log.read_text(errors="replace").splitlines()
            reason = next((line for line in lines if "ERROR" in line), "".join(lines[-1:]))
            raise LivefitError(f"Kafka stopped with status {self.process.returncode}: {reason}")

    @property
    def has_started(self) -> bool:
        return b"Kafka Server started" in self._log.read_bytes()


@dataclass
class LocalKafka:
    """A running cluster of local nodes."""

    brokers: str
    nodes: list[Node]

    def check(self) -> None:
        for node in self.nodes:
            node.check()

    def wait_until_started(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not all(node.has_started for node in self.nodes):
            self.check()
            if time.monotonic() > deadline:
                raise LivefitError(f"Kafka did not start within {START_TIMEOUT_S} s")
            time.sleep(0.1)


@contextlib.contextmanager
def local_kafka(
    port: int | None = None,
    nodes: int = 1,
    adjust: Callable[[Properties], Properties] = lambda settings: {},
    java_options: Sequence[str] = (),
) -> Iterator[LocalKafka]:
    """Without a port, any free ones are taken. `adjust` returns changes to a node's settings."""
    java = [*java_command(), "-Xmx1g", "-XX:+UseParallelGC", *java_options]
    wanted = [0] * nodes if port is None else list(range(port, port + nodes))
    free = free_ports(wanted + [0] * nodes)
    ports, controller_ports = free[:nodes], free[nodes:]
    cluster_id = "L" + base64.urlsafe_b64encode(uuid.uuid4().bytes).decode()[1:22]
    kafka = LocalKafka(",".join(f"{HOST}:{port}" for port in ports), [])
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="livefit-kafka-")))
        for number, folder in enumerate(root / str(number) for number in range(nodes)):
            settings = _settings(number, ports[number], controller_ports, folder / "data")
            kafka.nodes.append(node := Node(java, folder, settings | adjust(settings)))
            stack.callback(node.kill)  # its data is about to be deleted
            node.format(cluster_id)
            node.start()
        kafka.wait_until_started()
        yield kafka


def _settings(node: int, port: int, controller_ports: list[int], data: Path) -> Properties:
    replicas = min(len(controller_ports), 3)
    voters = (f"{voter}@{HOST}:{port}" for voter, port in enumerate(controller_ports))
    return {
        "process.roles": "broker,controller",
        "node.id": node,
        "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller_ports[node]}",
        "advertised.listeners": f"PLAINTEXT://{HOST}:{port}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": ",".join(voters),
        "log.dirs": data.as_posix(),
        "default.replication.factor": replicas,
        "offsets.topic.replication.factor": replicas,
        "transaction.state.log.replication.factor": replicas,
        "min.insync.replicas": max(replicas - 1, 1),
        "transaction.state.log.min.isr": max(replicas - 1, 1),
        **QUICK_SETTINGS,
    }


def free_ports(wanted: list[int]) -> list[int]:
    """Check each port; 0 stands for any."""
    with contextlib.ExitStack() as held:
        ports = []
        for port in wanted:
            try:
                ports.append(
                    held.enter_context(socket.create_server((HOST, port))).getsockname()[1]
                )
            except OSError:
                raise LivefitError(f"port {port} is taken: choose another with --port") from None
        return ports
