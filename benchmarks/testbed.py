"""A broker, inputs on it, and runs that are timed by when their output reached it."""

import contextlib
import json
import os
import time
import uuid
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl
from confluent_kafka import Producer

from benchmarks.harness import LIVEFIT, Process, Result
from livefit_worker.kafka.cluster import LATEST, Cluster, connect
from livefit_worker.kafka.reader import Reader
from livefit_worker.local.broker import local_kafka
from livefit_worker.runtime.names import Names
from livefit_worker.runtime.recovery import Committed
from livefit_worker.settings.cluster import ClusterSettings

PARTITIONS = 4
WARM_UP_SHARE = 0.2
"""Of each run's output, livefit's and its peers' alike: the rate is that of the rest."""


def as_json(frame: pl.DataFrame) -> Iterator[tuple[str, str]]:
    for rows in frame.iter_slices(50_000):
        yield from zip(rows[:, 0], rows.write_ndjson().splitlines(), strict=True)


class Testbed:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.brokers = cluster, cluster.brokers
        self.now_ms = time.time_ns() // 1_000_000

    def topic(
        self, name: str = "", config: dict | None = None, partitions: int = PARTITIONS
    ) -> str:
        wanted = {"num_partitions": partitions, "configs": config or {}}
        self.cluster.admin.create_topics(
            {(name := name or uuid.uuid4().hex): wanted}, wait_for_metadata=True
        )
        return name

    def output(self, suffix: str = "") -> str:
        return self.topic(uuid.uuid4().hex + suffix, {"message.timestamp.type": "LogAppendTime"})

    def fill(self, messages: Iterable[tuple], config: dict | None = None, topic: str = "") -> str:
        """From (key, value), or (key, value, timestamp)."""
        topic, defaults = (
            topic or self.topic(),
            {"linger.ms": 100, "queue.buffering.max.messages": 0},
        )
        producer = Producer({"bootstrap.servers": self.brokers} | defaults | (config or {}))
        if is_atomic := "transactional.id" in (config or {}):
            producer.init_transactions(30)
            producer.begin_transaction()
        for count, (key, value, *stamp) in enumerate(messages):
            producer.produce(topic, value, key, timestamp=stamp[0] if stamp else 0)
            if count % 200_000 == 0:
                producer.flush()
        assert producer.flush(120) == 0
        if is_atomic:
            producer.commit_transaction(30)
        return topic

    def written(self, topic: str) -> int:
        return sum(
            self.cluster.offsets(self.cluster.partitions(topic), LATEST, stable=True).values()
        )

    def delete(self, prefix: str) -> None:
        self.cluster.admin.delete_topics(
            [t for t in self.cluster.admin.list_topics() if t.startswith(prefix)]
        )

    def steady(self, whole: Result, output: str, records: int, check_fit: bool = True) -> Result:
        """Check the output, and take the rate from it."""
        times, last = [], []
        with Reader(self.cluster, self.cluster.partitions(output)) as reader:
            for _, found in reader.to_end():
                times.append(found.timestamps.copy())
                last = (last + found.values.take(slice(-500, None)).to_list())[-500:]
        times = np.sort(np.concatenate(times))
        assert len(times) == records, f"{len(times)} predictions, not {records}"
        if check_fit:  # the noise has a deviation of 1, and the target one of about 3
            errors = [p["actual"] - p["prediction"] for p in map(json.loads, last)]
            assert np.median(np.abs(errors)) < 1.2
        warm = np.searchsorted(times, times[int(WARM_UP_SHARE * records)], "right")
        return whole._replace(rate=1000 * (records - warm) / (times[-1] - times[warm - 1]))

    def start_worker(self, topic: str, *flags: str, **options) -> tuple[Process, Names]:
        names = Names(self.output(".predictions").removesuffix(".predictions"))
        flags = flags or ("y ~ .", "--key=key")
        place = ["--brokers", self.brokers, "--topic", topic, "--name", names.pipeline]
        return Process([*LIVEFIT, "run", *flags, *place], **options), names

    def worker(self, topic: str, records: int, *flags: str, check_fit: bool = True) -> Result:
        """`records` is how many predictions there should be."""
        process, names = self.start_worker(topic, *flags or ("y ~ .", "--key=key"), "--until-end")
        self.whole = process.measure(records)
        result = self.steady(self.whole, names.predictions, records, check_fit)
        if "--labels-topic" in flags:
            self.progress = Committed(self.cluster, names).progress.values()
        self.delete(names.pipeline)
        return result

    def peer(
        self, command: list, topic: str, records: int, *settings: object, check_fit: bool = True
    ) -> Result:
        """One that is not given its number of records is stopped once it has written them."""
        process = Process([*command, self.brokers, topic, output := self.output(), *settings])
        if records not in settings:
            while self.written(output) < records:
                time.sleep(0.25)
            time.sleep(1)  # transaction markers count among the offsets
            process.terminate()
        result = self.steady(process.measure(records, (0, 143)), output, records, check_fit)
        self.delete(output)
        return result


@contextlib.contextmanager
def testbed() -> Iterator[Testbed]:
    with contextlib.ExitStack() as stack:
        brokers = (
            os.environ.get("LIVEFIT_TEST_BROKERS") or stack.enter_context(local_kafka()).brokers
        )
        yield Testbed(stack.enter_context(connect(ClusterSettings(brokers=brokers))))
