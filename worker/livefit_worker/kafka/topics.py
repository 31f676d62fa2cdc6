"""A pipeline's topics and consumer group."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass

from kafka import TopicPartition, errors

from livefit.errors import LivefitError
from livefit_worker.kafka.cluster import Cluster

MAX_BATCH_BYTES = 1_048_588  # Kafka's default limit

_STATE_CONFIG = {
    "cleanup.policy": "compact",
    # A reader that stops at an offset must not find older values gone for the sake of later ones.
    "min.compaction.lag.ms": "60000",
    # Only closed segments are compacted, and a restore reads all the rest.
    "segment.bytes": str(64 << 20),
}


@dataclass(frozen=True)
class Output:
    """A topic that livefit writes."""

    partitions: list[TopicPartition]
    max_batch_bytes: int

    def beside(self, input_partition: int) -> TopicPartition:
        return self.partitions[input_partition % len(self.partitions)]


class Names:
    def __init__(self, name: str) -> None:
        self.pipeline = name
        self.group = f"livefit.{name}"
        self.predictions = f"{name}.predictions"
        self.coefficients = f"{name}.coefficients"
        self.rejects = f"{name}.rejects"
        self.state = f"{name}.state"


def input_partitions(cluster: Cluster, topic: str) -> list[TopicPartition]:
    if partitions := cluster.partitions(topic):
        return partitions
    raise LivefitError(
        f"there is no topic {topic!r} at {cluster.brokers}: create it, or fix --topic"
    )


def prepare_outputs(cluster: Cluster, names: Names, topic: str) -> dict[str, Output]:
    """Create the topics that are missing."""
    count = len(input_partitions(cluster, topic))
    wanted: dict[str, tuple[int, dict[str, str]]] = {
        names.predictions: (count, {}),
        names.rejects: (count, {}),
        names.coefficients: (1, {"cleanup.policy": "compact"}),
        names.state: (count, _STATE_CONFIG),
    }
    if topic in wanted:
        raise LivefitError(f"the pipeline would read its own {topic}: choose another --name")
    for name, (partitions, config) in wanted.items():
        if not cluster.partitions(name):
            config = config | {"max.message.bytes": str(MAX_BATCH_BYTES)}
            with contextlib.suppress(errors.TopicAlreadyExistsError):
                cluster.admin.create_topics(
                    {name: {"num_partitions": partitions, "configs": config}}
                )
    cluster.admin.wait_for_topics(list(wanted))

    return describe_outputs(cluster, names, wanted)


def describe_outputs(cluster: Cluster, names: Names, topics: Iterable[str]) -> dict[str, Output]:
    configs = {name: cluster.topic_config(name) for name in topics}
    if configs[names.state]["cleanup.policy"] != "compact":
        raise LivefitError(f"{names.state} would lose models: set its cleanup.policy to compact")
    return {
        name: Output(
            cluster.partitions(name), min(int(config["max.message.bytes"]), MAX_BATCH_BYTES)
        )
        for name, config in configs.items()
    }


def no_such_pipeline(cluster: Cluster, names: Names) -> LivefitError:
    suffix = Names("").state
    topics = sorted(cluster.admin.list_topics())
    others = [topic.removesuffix(suffix) for topic in topics if topic.endswith(suffix)]
    hint = "check --name; there is " + ", ".join(others[:10]) if others else "see `livefit run`"
    return LivefitError(f"there is no pipeline {names.pipeline!r} at {cluster.brokers}: {hint}")
