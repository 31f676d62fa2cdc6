"""How long a pipeline stands still, and what it needs while it waits."""

import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from confluent_kafka import Producer

from benchmarks.harness import Process, readings
from benchmarks.testbed import PARTITIONS, Testbed, as_json, testbed
from livefit_worker.kafka.cluster import LATEST
from livefit_worker.runtime.names import Names
from livefit_worker.runtime.recovery import Committed

ROUNDS = 3
MODEL = "y ~ " + " + ".join(f"x{i}" for i in range(8)), "--key=@key"


def serve_all(bed: Testbed, topic: str, names: Names) -> None:
    """Return once a new record on every partition has been committed."""
    producer = Producer({"bootstrap.servers": bed.brokers, "linger.ms": 0})
    for partition, (_, value) in enumerate(as_json(readings(PARTITIONS))):
        producer.produce(topic, value, f"probe-{partition}", partition)
    producer.flush()
    ends = bed.cluster.list_offsets(bed.cluster.partitions(topic), LATEST)
    while bed.cluster.group_offsets(names.group) != ends:
        producer.poll(0.02)


def seconds_to_resume(bed: Testbed, topic: str, how: str) -> Iterator[float]:
    """From the signal to one of two workers."""
    staying, names = bed.start_worker(topic, *MODEL)
    for _ in range(ROUNDS):
        leaving = Process(staying.args)
        while bed.cluster.member_count(names.group) < 2:
            time.sleep(0.1)
        time.sleep(2)
        serve_all(bed, topic, names)
        started = time.perf_counter()
        getattr(leaving, how)()
        leaving.wait()
        serve_all(bed, topic, names)
        yield time.perf_counter() - started
    staying.kill()
    staying.wait()


def restore_s(bed: Testbed, topic: str) -> Iterator[float]:
    process, names = bed.start_worker(topic, *MODEL, "--until-end")
    process.measure(1)
    for _ in range(ROUNDS):
        started = time.perf_counter()
        assert len(Committed(bed.cluster, names).engine.keys()) == 100_000
        yield time.perf_counter() - started
    bed.delete(names.pipeline)


def idle_percent(bed: Testbed, topic: str) -> Iterator[float]:
    process, names = bed.start_worker(topic, *MODEL)
    serve_all(bed, topic, names)
    time.sleep(4)

    def cpu_s() -> float:
        ticks = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    for _ in range(ROUNDS):
        before = cpu_s()
        time.sleep(5)
        yield 100 * (cpu_s() - before) / 5
    process.kill()
    process.wait()


def waiting_mb(bed: Testbed) -> Iterator[float]:
    """The growth of a worker's peak, from as many rows that do not wait."""
    frame = (
        readings(1_000_000).drop("y").with_columns(id=pl.format("trip-{}", pl.int_range(pl.len())))
    )
    topic, peaks = bed.fill(as_json(frame)), []
    for flags in ([], ["--labels-topic", bed.topic()]):
        process, names = bed.start_worker(topic, *MODEL, "--id=id", "--until-end", *flags)
        peaks.append(process.measure(1).peak_mb)
    assert sum(
        p.labels.waiting_rows for p in Committed(bed.cluster, names).progress.values()
    ) == len(frame)
    yield peaks[1] - peaks[0]


def run() -> None:
    with testbed() as bed:
        topic = bed.fill(as_json(readings(100_000)))
        many = bed.fill(as_json(readings(2_000_000, keys=100_000)))
        for title, unit, figures in [
            ("restoring 100,000 models", "s", restore_s(bed, many)),
            ("resuming after kill -9", "s", seconds_to_resume(bed, topic, "kill")),
            ("the same, with 100,000 keys", "s", seconds_to_resume(bed, many, "kill")),
            ("resuming after SIGTERM", "s", seconds_to_resume(bed, topic, "terminate")),
            ("an idle worker", "% of a core", idle_percent(bed, topic)),
            ("a million waiting rows", "MB", waiting_mb(bed)),
        ]:
            found = sorted(figures)
            middle, spread = statistics.median(found), f"({found[0]:.1f} to {found[-1]:.1f})"
            print(f"| {title} | {middle:.1f} {unit} | | {spread} | | |", flush=True)
