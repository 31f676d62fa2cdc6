"""Kafka to Kafka: one worker, exactly once, against each peer in turn."""

import sys

from benchmarks.harness import readings, report
from benchmarks.peers import setup
from benchmarks.testbed import as_json, testbed

RECORDS, ROUNDS = 5_000_000, 5
PYTHON_PEER_RECORDS = 600_000
"""All of the input would take each of them over a minute."""
STREAMS_TUNED = [
    "num.stream.threads=2",
    "commit.interval.ms=500",
    "producer.linger.ms=50",
    "producer.batch.size=524288",
    "consumer.max.poll.records=10000",
    "consumer.max.partition.fetch.bytes=4194304",
    "buffered.records.per.partition=20000",
]


def run() -> None:
    with testbed() as bed:
        topic, few = bed.fill(as_json(readings(RECORDS))), PYTHON_PEER_RECORDS
        peers = {
            "Kafka Streams": (setup.kafka_streams(), topic, RECORDS, *STREAMS_TUNED),
            "confluent-kafka + river": (
                [sys.executable, "-m", "benchmarks.peers.river_loops"],
                topic,
                few,
                few,
            ),
            "Quix Streams + river": (
                [setup.python(), "-m", "benchmarks.peers.quix"],
                topic,
                few,
                few,
            ),
            "the floor": ([sys.executable, "-m", "benchmarks.floor"], topic, RECORDS, RECORDS),
        }
        ours, theirs = [], {name: [] for name in peers}
        for _ in range(ROUNDS):
            ours.append(bed.worker(topic, RECORDS))
            for name, how in peers.items():
                theirs[name].append(bed.peer(*how, check_fit=name != "the floor"))
        for name, results in theirs.items():
            report(f"Kafka to Kafka; {name}", ours, results)
        bed.delete(topic)
