"""What each of several workers holds, reads and spends, and how one fares under a cap on memory."""

import contextlib
import re
import resource
import statistics
import time
import urllib.request
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.harness import LIVEFIT, Process, readings
from benchmarks.testbed import Testbed, as_json, testbed
from livefit_worker.kafka.cluster import LATEST
from livefit_worker.kafka.reader import Reader
from livefit_worker.local.broker import free_ports
from livefit_worker.runtime.names import Names
from livefit_worker.runtime.recovery import Committed

PARTITIONS, RECORDS, ROUNDS = 8, 4_000_000, 3
FORMULA = "y ~ " + " + ".join(f"x{i}" for i in range(8))


class Fleet:
    """Workers that have shared out an empty topic's partitions."""

    def __init__(self, bed: Testbed, count: int, *flags: str, **options) -> None:
        self.bed, self.topic = bed, bed.topic(partitions=PARTITIONS)
        self.names, self.ports = Names(self.topic), free_ports([0] * count)
        command = [*LIVEFIT, "run", *flags, "--brokers", bed.brokers, "--topic", self.topic]
        self.workers = [Process([*command, f"--metrics-port={p}"], **options) for p in self.ports]
        while bed.cluster.member_count(self.names.group) < count:
            time.sleep(0.2)
        time.sleep(5)

    def feed(self, messages: Iterable[tuple], config: dict | None = None) -> None:
        """All at once, as a backlog: they are written in a transaction that ends afterwards."""
        self.bed.fill(messages, {"transactional.id": self.topic} | (config or {}), self.topic)

    def await_end(self) -> None:
        cluster = self.bed.cluster
        ends = cluster.list_offsets(cluster.partitions(self.topic), LATEST)
        while any(
            cluster.group_offsets(self.names.group)[tp] < end - 1 for tp, end in ends.items()
        ):
            assert all(worker.poll() is None for worker in self.workers)
            time.sleep(0.1)

    def predictions(self) -> bytes:
        cluster = self.bed.cluster
        with Reader(cluster, cluster.partitions(self.names.predictions)) as reader:
            return b"\n".join(v for _, found in reader.to_end() for v in found.values.to_list())

    def cpu_s(self) -> float:
        return sum(sum(psutil.Process(worker.pid).cpu_times()[:2]) for worker in self.workers)

    def resident_mb(self) -> list[float]:
        return [psutil.Process(worker.pid).memory_info().rss / 1e6 for worker in self.workers]

    def metric(self, name: str) -> list[float]:
        pages = (urllib.request.urlopen(f"http://127.0.0.1:{p}/metrics").read() for p in self.ports)
        return [float(re.search(rf"(?m)^{re.escape(name)} (.*)", p.decode())[1]) for p in pages]

    def close(self) -> None:
        for worker in self.workers:
            worker.kill()
            worker.wait()
        self.bed.delete(self.topic)


def memory(bed: Testbed, count: int, key: str, partitioner: str) -> tuple[float, ...]:
    """Of the largest worker: its models, its memory, and that less its memory with 1,000 keys."""
    with contextlib.closing(Fleet(bed, count, FORMULA, f"--key={key}")) as fleet:
        sizes = []
        for keys in (1_000, 300_000):
            fleet.feed(as_json(readings(2_400_000, keys=keys)), {"partitioner": partitioner})
            fleet.await_end()
            time.sleep(8)  # for the snapshots
            sizes.append(np.array(fleet.resident_mb()))
        return max(fleet.metric("livefit_models")), max(sizes[1]), max(sizes[1] - sizes[0])


def cpu_ns(bed: Testbed, count: int) -> float:
    """Of all workers together, from when the backlog can be read until it is committed."""
    with contextlib.closing(Fleet(bed, count, FORMULA, "--key=@key")) as fleet:
        for _ in range(2):  # the first backlog loads the kernels and grows the heap
            fleet.feed(as_json(readings(RECORDS)))
            before = fleet.cpu_s()
            fleet.await_end()
        return 1e9 * (fleet.cpu_s() - before) / RECORDS


def under_a_cap(bed: Testbed) -> str:
    """A worker is refused more than 2 GiB, and one key brings 97 levels to 20,000 models."""
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    fleet = Fleet(bed, 1, FORMULA + " + C(g)", "--key=@key", preexec_fn=cap)
    usual = readings(400_000, keys=20_000).with_columns(g=(pl.col("x0") // 9).cast(pl.String))
    odd = usual[:97].with_columns(key=pl.lit("odd"), g=pl.int_range(1, 98).cast(pl.String))
    with contextlib.closing(fleet):
        for frame in (usual, odd, usual):
            fleet.feed(as_json(frame))
            fleet.await_end()
        time.sleep(8)
        status = Path(f"/proc/{fleet.workers[0].pid}/status").read_text()
        progress = Committed(bed.cluster, fleet.names).progress.values()
        learnt, rejects = sum(p.learnt for p in progress), sum(p.rejects for p in progress)
        assert fleet.metric('livefit_alarm{kind="memory"}') == [1]
        peak_mb = int(status.partition("VmHWM:")[2].split()[0]) / 1000
        return f"{learnt:,} learnt, {rejects} rejects, peak {peak_mb:,.0f} MB"


def run() -> None:
    with testbed() as bed:
        print(f"| under a cap of 2 GiB | {under_a_cap(bed)} | | | | |", flush=True)
        # livefit does not know FNV-1a, so under that its workers must follow one another's state.
        for key, partitioner in (("@key", "murmur2_random"), ("key", "fnv1a_random")):
            one, four = (memory(bed, count, key, partitioner) for count in (1, 4))
            for what, a, b in zip(("models", "MB", "MB for models"), four, one, strict=True):
                title = f"--key {key}, {partitioner}: {what}, largest of four; one alone"
                print(f"| {title} | {a:,.0f} | {b:,.0f} | {a / b:.2f} | | |", flush=True)
        counts = 1, 2, 4, 8
        rounds = [[cpu_ns(bed, count) for count in counts] for _ in range(ROUNDS)]
        for count, found in zip(counts, zip(*rounds, strict=True), strict=True):
            spread = f"({min(found):,.0f} to {max(found):,.0f})"
            print(f"| {count} workers | | | {spread} | {statistics.median(found):,.0f} | |")
