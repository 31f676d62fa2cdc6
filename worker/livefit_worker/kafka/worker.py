"""The worker: join the group, serve, and start over from the last commit after any doubt."""

import contextlib
import logging
import threading
import time

from kafka import TopicPartition, errors

from livefit.errors import LivefitError
from livefit_worker.decoding.registry import Registry
from livefit_worker.kafka.access import REFUSALS, in_one_line, unwrapped
from livefit_worker.kafka.cluster import LATEST, Cluster, connect
from livefit_worker.kafka.definition import agree_on_definition
from livefit_worker.kafka.job import Job
from livefit_worker.kafka.membership import Membership
from livefit_worker.kafka.outbox import Outbox
from livefit_worker.kafka.probing import probing
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.tenure import Tenure
from livefit_worker.kafka.topics import Names, create_outputs, describe_outputs, input_partitions
from livefit_worker.kafka.transactions import Transactions
from livefit_worker.kafka.vitals import Vitals
from livefit_worker.settings.commands import RunSettings

log = logging.getLogger(__name__)

RETRY_WAIT_S = 0.5
MAX_FAILING_S = 600


def run(settings: RunSettings, stop: threading.Event, vitals: Vitals | None = None) -> None:
    vitals, job = vitals or Vitals(), None
    with connect(settings) as cluster, contextlib.ExitStack() as stack:
        cluster.require_supported_version()
        while not stop.is_set():
            try:
                job = job or _prepare(cluster, settings, stop, vitals, stack)
                if job and _serve(job):
                    return
            except errors.KafkaError as error:
                vitals.failing_since = vitals.failing_since or time.monotonic()
                if (
                    isinstance(unwrapped(error), REFUSALS)
                    or time.monotonic() - vitals.failing_since > MAX_FAILING_S
                ):
                    raise
                vitals.restarts += 1
                vitals.wait()
                log.warning("starting again from the last commit, after %s", in_one_line(error))
                stop.wait(RETRY_WAIT_S)


def _prepare(
    cluster: Cluster,
    settings: RunSettings,
    stop: threading.Event,
    vitals: Vitals,
    stack: contextlib.ExitStack,
) -> Job | None:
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
    ends = cluster.places([TopicPartition(t, p) for t in topics for p in range(count)], LATEST)
    group = Membership(cluster, names.group, topics, settings.failover_s, stop)
    stack.callback(group.close)
    group.on_wait, vitals.topics = vitals.wait, topics
    job = Job(
        settings, cluster, registry, names, outputs, definition, state_id, ends, group, stop, vitals
    )
    stack.enter_context(probing(job))
    return job


def _require_own_topics(job: Job) -> None:
    names, found = job.names, job.cluster.topic_ids([*job.names.outputs, *job.definition.topics])
    if found.get(names.state) != job.state_id:
        raise LivefitError(
            f"{names.state} was deleted while this worker ran: was the pipeline reset?"
        )
    for topic in set(names.outputs) - found.keys():
        raise LivefitError(f"{topic} was deleted while this worker ran: a restart makes it again")
    for topic in set(job.definition.topics) - found.keys():
        raise LivefitError(f"{topic} was deleted while this worker read it")


def _serve(job: Job) -> bool:
    job.vitals.wait()
    job.vitals.progress = {}
    _require_own_topics(job)
    transactions = Transactions(job.cluster, f"{job.names.group}.{job.id}", job.settings.failover_s)
    state_partitions = job.outputs[job.names.state].partitions
    with (
        contextlib.closing(Outbox(job.names, job.outputs, transactions)) as outbox,
        Reader(job.cluster, state_partitions) as state,
    ):
        return Tenure(job, outbox, state).serve()
