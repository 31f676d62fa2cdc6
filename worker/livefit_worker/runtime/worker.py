"""The worker: join the group, serve, and start over from the last commit after any doubt."""

import contextlib
import gc
import logging
import threading
import time

from kafka import TopicPartition, errors

from livefit.errors import LivefitError
from livefit.memory import StateTooLargeError
from livefit_worker.kafka.access import REFUSALS, in_one_line, unwrapped
from livefit_worker.kafka.cluster import LATEST, Cluster, connect
from livefit_worker.kafka.group import GroupMember
from livefit_worker.kafka.producer import Transactions
from livefit_worker.kafka.topics import input_partitions
from livefit_worker.runtime.context import WorkerContext
from livefit_worker.runtime.definition import agree_on_definition
from livefit_worker.runtime.health import Health
from livefit_worker.runtime.names import Names, create_outputs, describe_outputs
from livefit_worker.runtime.output import Output
from livefit_worker.runtime.poll_loop import PollLoop
from livefit_worker.runtime.probe import probing
from livefit_worker.serde.registry import Registry
from livefit_worker.settings.commands import RunSettings

log = logging.getLogger(__name__)

RETRY_WAIT_S = 0.5
MAX_FAILING_S = 600
MEMORY_RETRY_S = 60


def run(settings: RunSettings, stop: threading.Event, health: Health | None = None) -> None:
    health, context = health or Health(), None
    with connect(settings) as cluster, contextlib.ExitStack() as stack:
        cluster.require_supported_version()
        while not stop.is_set():
            try:
                context = context or _prepare(cluster, settings, stop, health, stack)
                if context and _serve(context):
                    return
            except errors.KafkaError as error:
                health.failing_since = health.failing_since or time.monotonic()
                if (
                    isinstance(unwrapped(error), REFUSALS)
                    or time.monotonic() - health.failing_since > MAX_FAILING_S
                ):
                    raise
                health.restarts += 1
                health.wait()
                log.warning("starting again from the last commit, after %s", in_one_line(error))
                stop.wait(RETRY_WAIT_S)


def _prepare(
    cluster: Cluster,
    settings: RunSettings,
    stop: threading.Event,
    health: Health,
    stack: contextlib.ExitStack,
) -> WorkerContext | None:
    names, registry = Names(settings.name), Registry(settings)
    topics = [settings.topic, *filter(None, [settings.labels_topic])]
    count = len(input_partitions(cluster, *topics))
    settings.require_one_order(count)
    create_outputs(cluster, names, topics, count)
    state_id = str(cluster.topic_id(names.state))
    if not (definition := agree_on_definition(cluster, registry, settings, stop)):
        return None
    outputs = describe_outputs(cluster, names, names.outputs, definition.state_partitions)
    log.info("fitting %s on %s", definition.model.formula, " and ".join(topics))
    ends = cluster.list_offsets(
        [TopicPartition(t, p) for t in topics for p in range(count)], LATEST
    )
    group = GroupMember(cluster, names.group, topics, settings.failover_s, stop)
    stack.callback(group.close)
    group.on_wait, health.topics = health.wait, topics
    context = WorkerContext(
        settings, cluster, registry, names, outputs, definition, state_id, ends, group, stop, health
    )
    stack.enter_context(probing(context))
    return context


def _require_own_topics(context: WorkerContext) -> None:
    names = context.names
    found = context.cluster.topic_ids([*names.outputs, *context.definition.topics])
    if found.get(names.state) != context.state_id:
        raise LivefitError(
            f"{names.state} was deleted while this worker ran: was the pipeline reset?"
        )
    for topic in set(names.outputs) - found.keys():
        raise LivefitError(f"{topic} was deleted while this worker ran: a restart makes it again")
    for topic in set(context.definition.topics) - found.keys():
        raise LivefitError(f"{topic} was deleted while this worker read it")


def _serve(context: WorkerContext) -> bool:
    context.health.wait()
    context.health.progress = {}
    gc.collect()  # or the models of the last attempt might be in memory beside the new
    _require_own_topics(context)
    transactions = Transactions(
        context.cluster, f"{context.names.group}.{context.id}", context.settings.failover_s
    )
    try:
        with contextlib.closing(Output(context.names, context.outputs, transactions)) as output:
            return PollLoop(context, output).serve()
    except StateTooLargeError as error:
        problem = f"{error}: give this worker more, or add workers"
        if context.settings.until_end:
            raise LivefitError(problem) from None
    # Were it to stop, workers that start one after another would never get to share the load.
    context.health.raise_alarm("memory", problem)
    context.health.wait()
    deadline = time.monotonic() + MEMORY_RETRY_S
    while context.keep_waiting() and time.monotonic() < deadline:
        context.stop.wait(RETRY_WAIT_S)
    return False
