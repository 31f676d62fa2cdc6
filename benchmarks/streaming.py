"""Kafka to Kafka: one worker, exactly once, against the usual loop, at least once."""

import subprocess
import sys
import time
import uuid
from functools import partial

from confluent_kafka import Producer

from benchmarks.browsers import BROWSERS
from benchmarks.harness import compare, readings
from benchmarks.peers import kafka_loop
from livefit_worker.broker.local import local_kafka
from livefit_worker.kafka.cluster import LATEST, Cluster, connect
from livefit_worker.kafka.committed import committed_models
from livefit_worker.kafka.topics import Names

RECORDS, PEER_RECORDS, PARTITIONS = 5_000_000, 500_000, 4


def fill(cluster: Cluster, topic: str, records: int, bad_every: int = 0) -> int:
    """Returns how many of the messages are good."""
    cluster.admin.create_topics({topic: {"num_partitions": PARTITIONS}}, wait_for_metadata=True)
    producer = Producer({"bootstrap.servers": cluster.brokers, "linger.ms": 100})
    good = 0
    for frame in readings(records).iter_slices(50_000):
        messages = frame.write_ndjson().splitlines()
        bad = range(0, len(messages), bad_every) if bad_every else ()
        for index in bad:
            messages[index] = messages[index][:-9]
        for key, message in zip(frame["key"], messages, strict=True):
            producer.produce(topic, message, key)
        assert producer.flush(60) == 0
        good += len(messages) - len(bad)
    return good


def worker(cluster: Cluster, topic: str, records: int, good: int, browser: str = "") -> float:
    """The whole process is timed, start-up included. With a `browser`, it has a dashboard."""
    names = Names(uuid.uuid4().hex)
    command = [sys.executable, "-m", "livefit_worker", "run", "y ~ .", "--key=key", "--until-end"]
    command += ["--brokers", cluster.brokers, "--topic", topic, "--name", names.pipeline]
    command += ["--dashboard", "--http-port=0"] if browser else []
    started = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        if browser:
            address = next(line for line in process.stderr if line.startswith("dashboard: "))
            BROWSERS[browser](address.split()[1], process)
        process.communicate()
    speed = records / (time.perf_counter() - started)
    assert process.returncode == 0
    _, progress = committed_models(cluster, names)
    assert sum(partition.learnt for partition in progress) == good
    _check_and_delete(cluster, names.predictions, good)
    return speed


def usual_loop(cluster: Cluster, topic: str) -> float:
    output = uuid.uuid4().hex
    cluster.admin.create_topics({output: {"num_partitions": PARTITIONS}}, wait_for_metadata=True)
    speed = kafka_loop(cluster.brokers, topic, output, PEER_RECORDS)
    _check_and_delete(cluster, output, PEER_RECORDS)
    return speed


def _check_and_delete(cluster: Cluster, topic: str, records: int) -> None:
    written = sum(cluster.offsets(cluster.partitions(topic), LATEST).values())
    assert records <= written < records * 1.001  # transaction markers take offsets too
    cluster.admin.delete_topics([topic])


def run() -> None:
    with local_kafka() as kafka, connect(kafka.brokers) as cluster:
        clean = partial(worker, cluster, "clean", RECORDS, fill(cluster, "clean", RECORDS))
        compare(f"Kafka, {RECORDS:,} records", clean, partial(usual_loop, cluster, "clean"), 3)
        dirty = partial(worker, cluster, "dirty", RECORDS, fill(cluster, "dirty", RECORDS, 100))
        compare("Kafka, 1% bad messages, against our clean rate", dirty, clean, 3)
