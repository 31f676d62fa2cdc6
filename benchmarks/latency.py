"""From producing a record to a `read_committed` consumer's getting its prediction."""

import json
import time
import uuid

import numpy as np
import polars as pl
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.harness import Process, readings
from benchmarks.peers import setup
from benchmarks.testbed import PARTITIONS, Testbed, as_json, testbed

RATE, WARM_UP_S, SECONDS, ROUNDS = 10_000, 10, 12, 5
PEERS = {
    "Kafka Streams at 20 ms": ["commit.interval.ms=20"],
    "Kafka Streams at 100 ms": [],
}
"""livefit commits a live stream every 20 ms, and Kafka Streams by default every 100."""


def latencies_ms(bed: Testbed, topic: str, output: str) -> np.ndarray:
    """The target's last digits number the rows, and come back as `actual`."""
    frame = readings(RATE * (WARM_UP_S + SECONDS))
    frame = frame.with_columns(y=(pl.col("y").round(0) + pl.int_range(pl.len()) / 1e6).round(6))
    producer = Producer({"bootstrap.servers": bed.brokers, "linger.ms": 1})
    quick = {"fetch.wait.max.ms": 10, "group.id": str(uuid.uuid4())}
    consumer = Consumer({"bootstrap.servers": bed.brokers} | quick)
    consumer.assign([TopicPartition(output, p, OFFSET_BEGINNING) for p in range(PARTITIONS)])
    messages, sent, received, started = list(as_json(frame)), [], [], time.perf_counter()
    while len(received) < len(messages):
        now = time.perf_counter()
        assert now - started < 3 * (WARM_UP_S + SECONDS)
        for key, value in messages[len(sent) : int(RATE * (now - started))]:
            producer.produce(topic, value, key)
            sent.append(now)
        producer.poll(0)
        found = consumer.consume(10_000, 0.001)
        now = time.perf_counter()
        received += [(now, message.value()) for message in found]
    consumer.close()
    rows = [round(1e6 * (json.loads(value)["actual"] % 1)) for _, value in received]
    assert sorted(rows) == list(range(len(messages)))
    waits = np.array([now for now, _ in received]) - np.array(sent)[rows]
    return 1000 * waits[np.array(rows) >= RATE * WARM_UP_S]


def percentiles(bed: Testbed, peer_settings: list[str] | None) -> np.ndarray:
    topic = bed.topic()
    if peer_settings is None:
        formula = "y ~ " + " + ".join(f"x{i}" for i in range(8))
        process, names = bed.start_worker(topic, formula, "--key=key")
        output, prefix = names.predictions, names.pipeline
    else:
        process = Process(
            [*setup.kafka_streams(), bed.brokers, topic, output := bed.output(), *peer_settings]
        )
        prefix = output
    with process:
        try:
            return np.percentile(latencies_ms(bed, topic, output), [50, 99])
        finally:
            process.kill()
            bed.delete(prefix)


def run() -> None:
    with testbed() as bed:
        sides = [None, *PEERS.values()]
        found = np.array([[percentiles(bed, side) for side in sides] for _ in range(ROUNDS)])
    for side, peer in enumerate(PEERS, 1):
        for column, title in enumerate(("median", "p99")):
            pairs = found[:, [0, side], column]
            (ours, theirs), ratios = np.median(pairs, axis=0), pairs[:, 1] / pairs[:, 0]
            ratio = f"{np.median(ratios):.2f}× ({ratios.min():.2f} to {ratios.max():.2f})"
            print(f"| latency, {title}; {peer} | {ours:.0f} ms | {theirs:.0f} ms | {ratio} | | |")
