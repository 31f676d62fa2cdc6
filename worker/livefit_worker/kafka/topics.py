"""Making topics, and describing those that are written to."""

from dataclasses import dataclass, field

from kafka import TopicPartition, errors

from livefit.errors import LivefitError
from livefit_worker.kafka.cluster import Cluster

MAX_BATCH_BYTES = 1_048_588  # Kafka's default limit
BROKER_DEFAULT = -1


@dataclass(frozen=True)
class OutputTopic:
    """A topic that livefit writes."""

    partitions: list[TopicPartition]
    max_batch_bytes: int
    config: dict[str, str] = field(default_factory=dict)

    def beside(self, input_partition: int) -> TopicPartition:
        return self.partitions[input_partition % len(self.partitions)]


def input_partitions(
    cluster: Cluster, topic: str, labels_topic: str | None = None
) -> list[TopicPartition]:
    found = {name: cluster.partitions(name) for name in filter(None, [topic, labels_topic])}
    for (name, partitions), option in zip(
        found.items(), ("--topic", "--labels-topic"), strict=False
    ):
        if not partitions:
            raise LivefitError(
                f"there is no topic {name!r} at {cluster.brokers}: create it, or fix {option}"
            )
        if len(partitions) != len(found[topic]):
            raise LivefitError(
                f"{topic} has {len(found[topic])} partitions and {name} has {len(partitions)}: "
                "a label finds its row only if they have as many"
            )
    return found[topic]


def create_topic(
    cluster: Cluster,
    name: str,
    partitions: int,
    config: dict[str, str],
    replicas: int = BROKER_DEFAULT,
) -> None:
    """Unless it exists."""
    if not cluster.partitions(name):
        config = config | {"max.message.bytes": str(MAX_BATCH_BYTES)}
        wanted = {"num_partitions": partitions, "replication_factor": replicas, "configs": config}
        [answer] = cluster.admin.create_topics({name: wanted}, raise_errors=False)["topics"]
        error = errors.for_code(answer["error_code"])
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise error(f"{name} cannot be created: {answer['error_message'] or error.description}")
        cluster.admin.wait_for_topics([name])


def describe_output(
    cluster: Cluster, topic: str, max_bytes: int | None = MAX_BATCH_BYTES
) -> OutputTopic:
    if not (partitions := cluster.partitions(topic)):
        raise LivefitError(f"there is no topic {topic!r}: `livefit run` makes it again")
    if not (config := cluster.topic_config(topic)):
        raise errors.TopicAuthorizationFailedError(f"DescribeConfigs on {topic}")
    limit = int(config["max.message.bytes"])
    return OutputTopic(partitions, min(limit, max_bytes or limit), config)
