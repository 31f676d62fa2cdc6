"""What a dashboard costs the worker of the streaming benchmark."""

from functools import partial

from benchmarks.browsers import BROWSERS
from benchmarks.harness import compare
from benchmarks.streaming import RECORDS, fill, worker
from livefit_worker.broker.local import local_kafka
from livefit_worker.kafka.cluster import connect


def run() -> None:
    with local_kafka() as kafka, connect(kafka.brokers) as cluster:
        alone = partial(worker, cluster, "input", RECORDS, fill(cluster, "input", RECORDS))
        closed, watching, stalled = (partial(alone, browser=name) for name in BROWSERS)
        compare("Kafka, dashboard open, against none", watching, alone, 7)
        compare("Kafka, browser stalled, against no browser", stalled, closed, 7)
