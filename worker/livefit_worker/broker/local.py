"""Running KRaft nodes on loopback, with their data in a temporary folder."""

import base64
import contextlib
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from livefit.errors import LivefitError
from livefit_worker.broker.jars import java_command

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


@dataclass
class LocalKafka:
    brokers: str
    processes: list[subprocess.Popen[bytes]]
    logs: list[Path]

    def check(self) -> None:
        for process, path in zip(self.processes, self.logs, strict=True):
            if process.poll() is not None:
                lines = path.read_text(errors="replace").splitlines()
                reason = next((line for line in lines if "ERROR" in line), "".join(lines[-1:]))
                raise LivefitError(f"Kafka stopped with status {process.returncode}: {reason}")


@contextlib.contextmanager
def local_kafka(port: int | None = None, nodes: int = 1) -> Iterator[LocalKafka]:
    """Without a port, any free ones are taken."""
    java = [*java_command(), "-Xmx1g", "-XX:+UseParallelGC"]
    wanted = [0] * nodes if port is None else list(range(port, port + nodes))
    free = _free_ports(wanted + [0] * nodes)
    ports, controller_ports = free[:nodes], free[nodes:]
    cluster_id = "L" + base64.urlsafe_b64encode(uuid.uuid4().bytes).decode()[1:22]
    kafka = LocalKafka(",".join(f"{HOST}:{port}" for port in ports), [], [])
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="livefit-kafka-")))
        for node in range(nodes):
            config, log = root / f"{node}.properties", root / f"{node}.log"
            settings = _settings(node, ports[node], controller_ports, root / str(node))
            config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
            storage_tool = [*java, "-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool"]
            format_storage = [*storage_tool, "format", "-t", cluster_id, "-c", str(config)]
            # In sessions of their own, so that Ctrl-C reaches only this process, which tidies up.
            done = subprocess.run(
                format_storage, capture_output=True, text=True, start_new_session=True
            )
            if done.returncode:
                raise LivefitError(f"Kafka could not format its storage: {done.stderr[:300]}")
            with log.open("wb") as output:
                process = subprocess.Popen(
                    [*java, "kafka.Kafka", str(config)],
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            stack.enter_context(process)
            stack.callback(process.kill)  # its data is about to be deleted
            kafka.processes.append(process)
            kafka.logs.append(log)
        _wait_until_started(kafka)
        yield kafka


def _settings(node: int, port: int, controller_ports: list[int], data: Path) -> dict[str, object]:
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


def _free_ports(wanted: list[int]) -> list[int]:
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


def _wait_until_started(kafka: LocalKafka) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while not all(b"Kafka Server started" in log.read_bytes() for log in kafka.logs):
        kafka.check()
        if time.monotonic() > deadline:
            raise LivefitError(f"Kafka did not start within {START_TIMEOUT_S} s")
        time.sleep(0.1)
