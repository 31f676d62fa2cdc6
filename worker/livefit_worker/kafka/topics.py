"""A pipeline's topics and consumer group."""

import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from kafka import TopicPartition, errors

from livefit.errors import LivefitError
from livefit_worker.kafka.cluster import Cluster

log = logging.getLogger(__name__)

MAX_BATCH_BYTES = 1_048_588  # Kafka's default limit
BROKER_DEFAULT = -1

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
    config: dict[str, str] = field(default_factory=dict)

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
        self.outputs = [self.predictions, self.rejects, self.coefficients, self.state]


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


def create_outputs(cluster: Cluster, names: Names, inputs: list[str], partitions: int) -> None:
    for topic in set(inputs).intersection(names.outputs):
        raise LivefitError(f"the pipeline would read its own {topic}: choose another --name")
    wanted: tuple[tuple[int, dict[str, str]], ...] = (
        (partitions, {}),
        (partitions, {}),
        (1, {"cleanup.policy": "compact"}),
        (partitions, _STATE_CONFIG),
    )
    # The models are to be as safe as their input, and the brokers' default may be one replica.
    of_input = cluster.replicas(inputs[0])
    replicas = of_input if of_input > 1 else BROKER_DEFAULT
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda n, how: create_topic(cluster, n, how[0], how[1], replicas),
                names.outputs,
                wanted,
            )
        )
    if 0 < (of_state := cluster.replicas(names.state)) < of_input:
        log.warning(
            "%s has %d replicas and %s only %d: add to those",
            inputs[0],
            of_input,
            names.state,
            of_state,
        )


def describe_output(
    cluster: Cluster, topic: str, max_bytes: int | None = MAX_BATCH_BYTES
) -> Output:
    if not (partitions := cluster.partitions(topic)):
        raise LivefitError(f"there is no topic {topic!r}: `livefit run` makes it again")
    if not (config := cluster.topic_config(topic)):
        raise errors.TopicAuthorizationFailedError(f"DescribeConfigs on {topic}")
    limit = int(config["max.message.bytes"])
    return Output(partitions, min(limit, max_bytes or limit), config)


def describe_outputs(
    cluster: Cluster, names: Names, topics: Iterable[str], state_partitions: int | None
) -> dict[str, Output]:
    outputs = {name: describe_output(cluster, name) for name in topics}
    state = outputs[names.state]
    if state.config["cleanup.policy"] != "compact" or state.config["min.compaction.lag.ms"] == "0":
        raise LivefitError(
            f"{names.state} would lose models: set its cleanup.policy to compact, "
            "and its min.compaction.lag.ms to 60000"
        )
    return outputs | {names.state: replace(state, partitions=state.partitions[:state_partitions])}


def no_such_pipeline(cluster: Cluster, names: Names) -> LivefitError:
    suffix = Names("").state
    topics = sorted(cluster.admin.list_topics())
    others = [topic.removesuffix(suffix) for topic in topics if topic.endswith(suffix)]
    hint = "check --name; there is " + ", ".join(others[:10]) if others else "see `livefit run`"
    return LivefitError(f"there is no pipeline {names.pipeline!r} at {cluster.brokers}: {hint}")
