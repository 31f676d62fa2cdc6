"""The topics and the consumer group that a pipeline's name gives it."""

import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from livefit.errors import LivefitError
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.topics import BROKER_DEFAULT, OutputTopic, create_topic, describe_output

log = logging.getLogger(__name__)

_STATE_CONFIG = {
    "cleanup.policy": "compact",
    # A reader that stops at an offset must not find older values gone for the sake of later ones.
    "min.compaction.lag.ms": "60000",
    # Only closed segments are compacted, and a restore reads all the rest.
    "segment.bytes": str(64 << 20),
}


class Names:
    """The names of one pipeline's topics and consumer group."""

    def __init__(self, name: str) -> None:
        self.pipeline = name
        self.group = f"livefit.{name}"
        self.predictions = f"{name}.predictions"
        self.coefficients = f"{name}.coefficients"
        self.rejects = f"{name}.rejects"
        self.state = f"{name}.state"
        self.outputs = [self.predictions, self.rejects, self.coefficients, self.state]


def create_outputs(cluster: Cluster, names: Names, inputs: list[str], partitions: int) -> None:
    for topic in set(inputs).intersection(names.outputs):
        raise LivefitError(f"the pipeline would read its own {topic}: choose another --name")
    counts = partitions, partitions, 1, partitions
    configs: list[dict[str, str]] = [{}, {}, {"cleanup.policy": "compact"}, _STATE_CONFIG]
    # The models are to be as safe as their input, and the brokers' default may be one replica.
    of_input = cluster.replicas(inputs[0])
    replicas = of_input if of_input > 1 else BROKER_DEFAULT
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                partial(create_topic, cluster, replicas=replicas), names.outputs, counts, configs
            )
        )
    if 0 < (of_state := cluster.replicas(names.state)) < of_input:
        fewer = f"{inputs[0]} has {of_input} replicas and {names.state} only {of_state}"
        log.warning("%s: add to those", fewer)


def describe_outputs(
    cluster: Cluster, names: Names, topics: Iterable[str], state_partitions: int | None
) -> dict[str, OutputTopic]:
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
