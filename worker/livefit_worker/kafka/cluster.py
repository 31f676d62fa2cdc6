"""Connecting to a cluster, and asking it about topics and groups."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.admin import ConfigResource, OffsetSpec
from kafka.protocol.consumer import IsolationLevel

from livefit.errors import LivefitError
from livefit_worker.kafka.internals import batch_consumer

CONNECT_TIMEOUT_MS = 5_000
REQUEST_TIMEOUT_MS = 10_000
FETCH_BYTES_PER_PARTITION = 4 << 20
FETCH_BYTES = 16 << 20

EARLIEST, LATEST = OffsetSpec.EARLIEST, OffsetSpec.LATEST


class Cluster:
    def __init__(self, brokers: str) -> None:
        self.brokers = brokers
        self._config = {
            "bootstrap_servers": brokers,
            "client_id": "livefit",
            "bootstrap_timeout_ms": CONNECT_TIMEOUT_MS,
            "request_timeout_ms": REQUEST_TIMEOUT_MS,
            "reconnect_backoff_max_ms": 1_000,
            # Waited for metadata several times at each start, and between transactions.
            "retry_backoff_ms": 10,
        }
        try:
            self.admin = KafkaAdminClient(**self._config)
        except (errors.KafkaError, ValueError):
            raise LivefitError(
                f"no Kafka broker answers at {brokers}: check --brokers, "
                "or start one with `livefit broker`"
            ) from None

    def consumer(self, fetch_bytes: int = FETCH_BYTES, **config: Any) -> KafkaConsumer:
        """It never picks a position by itself: a gap in a log is for the caller to judge."""
        return batch_consumer(
            **self._config,
            auto_offset_reset="none",
            max_partition_fetch_bytes=FETCH_BYTES_PER_PARTITION,
            fetch_max_bytes=fetch_bytes,
            metrics_enabled=False,
            **config,
        )

    def producer(self, **config: Any) -> KafkaProducer:
        return KafkaProducer(
            **self._config, max_block_ms=REQUEST_TIMEOUT_MS, metrics_enabled=False, **config
        )

    def partitions(self, topic: str) -> list[TopicPartition]:
        """Empty when there is no such topic. Unlike a consumer's question, it creates nothing."""
        [described] = self.admin.describe_topics([topic])
        error = errors.for_code(described["error_code"])
        if error not in (errors.NoError, errors.UnknownTopicOrPartitionError):
            raise error(topic)
        return [TopicPartition(topic, number) for number in range(len(described["partitions"]))]

    def topic_id(self, topic: str) -> str:
        return str(self.admin.describe_topics([topic])[0]["topic_id"])

    def offsets(
        self, partitions: Iterable[TopicPartition], at: int, stable: bool = False
    ) -> dict[int, int]:
        """By partition number, at EARLIEST, LATEST or a time in milliseconds.

        LATEST counts uncommitted records, unless `stable`, which can lag a committed transaction.
        """
        isolation = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        specs = dict.fromkeys(partitions, at)
        found = _retrying(lambda: self.admin.list_partition_offsets(specs, isolation))
        return {partition.partition: answer.offset for partition, answer in found.items()}

    def topic_config(self, topic: str) -> dict[str, str]:
        resources = [ConfigResource("TOPIC", topic)]
        found = _retrying(lambda: self.admin.describe_configs(resources, config_filter="all"))
        if not found["topic"][topic]:
            raise LivefitError(f"there is no topic {topic!r}: `livefit run` makes it again")
        return {name: entry["value"] for name, entry in found["topic"][topic].items()}

    def has_offsets(self, group: str) -> bool:
        return bool(_retrying(lambda: self.admin.list_group_offsets(group))[group])

    def has_members(self, group: str) -> bool:
        return bool(_retrying(lambda: self.admin.describe_groups([group]))[group]["members"])

    def delete_group(self, group: str) -> str:
        """ "OK", or the name of the error."""
        return str(_retrying(lambda: self.admin.delete_groups([group]))[group])


def _retrying(ask: Callable[[], Any]) -> Any:
    """The admin client gives up at once on a coordinator or leader that is still being chosen."""
    deadline = time.monotonic() + REQUEST_TIMEOUT_MS / 1000
    while True:
        try:
            return ask()
        except errors.RetriableError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


@contextlib.contextmanager
def connect(brokers: str) -> Iterator[Cluster]:
    cluster = Cluster(brokers)
    with cluster.admin:
        try:
            yield cluster
        except errors.KafkaError as error:
            raise LivefitError(f"Kafka at {brokers}: {error}") from error
