"""Connecting to a cluster, and asking it about topics and groups."""

import contextlib
import re
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from kafka import (
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.admin import ConfigResource, OffsetSpec
from kafka.protocol.consumer import IsolationLevel

from livefit.errors import LivefitError
from livefit_worker.kafka import access, internals
from livefit_worker.settings.cluster import ClusterSettings
from livefit_worker.settings.commands import Position

CONNECT_TIMEOUT_MS = 5_000
REQUEST_TIMEOUT_MS = 10_000
FETCH_BYTES_PER_PARTITION = 8 << 20
FETCH_BYTES = 16 << 20
MAX_RESPONSE_BYTES = 100 << 20
NEW_PARTITIONS_SEEN_MS = 10_000
OLDEST_KAFKA, _ITS_METADATA_VERSION = "2.8", 10

EARLIEST, LATEST = OffsetSpec.EARLIEST, OffsetSpec.LATEST


class Cluster:
    """A connection to Kafka, which answers questions and makes consumers and producers."""

    def __init__(self, settings: ClusterSettings) -> None:
        self.brokers, self._chosen = settings.brokers, settings.client
        self._config = access.security_config(settings) | {
            "bootstrap_servers": settings.brokers,
            "client_id": "livefit",
            "bootstrap_timeout_ms": CONNECT_TIMEOUT_MS,
            "request_timeout_ms": REQUEST_TIMEOUT_MS,
            "reconnect_backoff_max_ms": 1_000,
            # Waited for metadata several times at each start, and between transactions.
            "retry_backoff_ms": 10,
            "metadata_max_age_ms": NEW_PARTITIONS_SEEN_MS,
            "receive_message_max_bytes": MAX_RESPONSE_BYTES,
        }
        with internals.connection_failures() as failures:
            try:
                self.admin = KafkaAdminClient(**self._config_for(KafkaAdminClient, {}))
            except (errors.KafkaError, ValueError) as error:
                raise LivefitError(access.explain_silence(settings, [*failures, error])) from None

    def consumer(self, fetch_bytes: int = FETCH_BYTES, **config: Any) -> KafkaConsumer:
        """It never picks a position by itself: a gap in a log is for the caller to judge."""
        config |= {"auto_offset_reset": "none", "metrics_enabled": False}
        config |= {
            "max_partition_fetch_bytes": FETCH_BYTES_PER_PARTITION,
            "fetch_max_bytes": fetch_bytes,
        }
        return internals.batch_consumer(**self._config_for(KafkaConsumer, config))

    def producer(self, **config: Any) -> KafkaProducer:
        config |= {"max_block_ms": REQUEST_TIMEOUT_MS, "metrics_enabled": False}
        config |= {"max_request_size": MAX_RESPONSE_BYTES}
        return internals.new_producer(**self._config_for(KafkaProducer, config))

    def _config_for(self, client: Any, own: dict[str, Any]) -> dict[str, Any]:
        chosen = {
            name: value for name, value in self._chosen.items() if name in client.DEFAULT_CONFIG
        }
        return self._config | own | chosen

    def require_supported_version(self) -> None:
        """An older broker has no topic ids, and before 2.5 it fences no replaced worker."""
        if internals.metadata_version(self.admin) < _ITS_METADATA_VERSION:
            raise LivefitError(
                f"Kafka at {self.brokers} is older than {OLDEST_KAFKA}, so a pipeline could not "
                "keep its guarantees: upgrade the brokers"
            )

    def partitions(self, topic: str) -> list[TopicPartition]:
        """Empty when there is no such topic. Unlike a consumer's question, it creates nothing."""
        return [TopicPartition(topic, number) for number in range(len(self._layout(topic)))]

    def replicas(self, topic: str) -> int:
        """The fewest of any partition, since one that is being moved has more for a while."""
        return min((len(found["replica_nodes"]) for found in self._layout(topic)), default=0)

    def topic_ids(self, topics: list[str]) -> dict[str, str]:
        """Of those that exist. A topic that is made again gets a new id."""
        return {t["name"]: str(t["topic_id"]) for t in self._described(topics) if t["partitions"]}

    def topic_id(self, topic: str) -> str | None:
        return self.topic_ids([topic]).get(topic)

    def end_of_epoch(self, tp: TopicPartition, epoch: int) -> int:
        def ask() -> int:
            leaders = {p["partition_index"]: p["leader_id"] for p in self._layout(tp.topic)}
            if leaders.get(tp.partition, -1) < 0:
                raise errors.LeaderNotAvailableError(tp.topic)
            return internals.end_of_epoch(self.admin, leaders[tp.partition], tp, epoch)

        return int(self._ask(ask))

    def _layout(self, topic: str) -> list[dict[str, Any]]:
        return list(self._described([topic])[0]["partitions"])

    def _described(self, topics: list[str]) -> list[dict[str, Any]]:
        described: list[dict[str, Any]] = self._ask(lambda: self.admin.describe_topics(topics))
        for topic in described:
            error = errors.for_code(topic["error_code"])
            if error not in (errors.NoError, errors.UnknownTopicOrPartitionError):
                raise error(topic["name"])
        return described

    def list_offsets(
        self, partitions: Iterable[TopicPartition], at: int, stable: bool = False
    ) -> dict[TopicPartition, int]:
        """The offsets at EARLIEST, LATEST or a time in milliseconds.

        LATEST counts uncommitted records, unless `stable`, which can lag a committed transaction.
        """
        isolation = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        specs = dict.fromkeys(partitions, at)
        found = (
            self._ask(lambda: self.admin.list_partition_offsets(specs, isolation)) if specs else {}
        )
        return {partition: answer.offset for partition, answer in found.items()}

    def offsets(
        self, partitions: Iterable[TopicPartition], at: int, stable: bool = False
    ) -> dict[int, int]:
        """As `list_offsets`, by partition number."""
        return {
            p.partition: offset for p, offset in self.list_offsets(partitions, at, stable).items()
        }

    def resolve(self, partitions: list[TopicPartition], position: Position) -> dict[int, int]:
        """The offsets that a user's "earliest", "latest", offset or time stands for."""
        if isinstance(position, int):
            return {tp.partition: position for tp in partitions}
        offsets = self.offsets(partitions, EARLIEST if position == "earliest" else LATEST)
        if isinstance(position, datetime):
            time_ms = round(position.replace(tzinfo=position.tzinfo or UTC).timestamp() * 1000)
            offsets |= {
                p: at for p, at in self.offsets(partitions, max(time_ms, 0)).items() if at >= 0
            }
        return offsets

    def topic_config(self, topic: str) -> dict[str, str]:
        """Empty where no ACL allows it to be seen."""
        resources = [ConfigResource("TOPIC", topic)]
        found = self._ask(lambda: self.admin.describe_configs(resources, config_filter="all"))
        return {name: entry["value"] for name, entry in found["topic"][topic].items()}

    def group_commits(self, group: str) -> dict[TopicPartition, OffsetAndMetadata]:
        return dict(self._ask(lambda: self.admin.list_group_offsets(group))[group])

    def group_offsets(self, group: str) -> dict[TopicPartition, int]:
        return {tp: commit.offset for tp, commit in self.group_commits(group).items()}

    def member_count(self, group: str) -> int:
        def count() -> int:
            found = self.admin.describe_groups([group])[group]
            # A group that could not be described has no members either. Its error is text.
            code = re.search(r"\d+", found["error"] or "")
            if code and (error := errors.for_code(int(code[0]))) is not errors.GroupIdNotFoundError:
                raise error(group)
            return len(found["members"])

        return int(self._ask(count))

    def delete_group(self, group: str) -> str:
        """ "OK", or the name of the error."""
        return str(self._ask(lambda: self.admin.delete_groups([group]))[group])

    def _ask(self, question: Callable[[], Any]) -> Any:
        """The admin client gives up at once on a coordinator or leader that is being chosen."""
        deadline = time.monotonic() + REQUEST_TIMEOUT_MS / 1000
        while True:
            internals.forget_roles(self.admin)
            try:
                return question()
            except errors.RetriableError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)


@contextlib.contextmanager
def connect(settings: ClusterSettings) -> Iterator[Cluster]:
    cluster = Cluster(settings)
    with cluster.admin:
        try:
            yield cluster
        except errors.KafkaError as error:
            raise LivefitError(access.explain(settings, error)) from error
