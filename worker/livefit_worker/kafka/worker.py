"""The worker: join the group, serve, and start over from the last commit after any doubt."""

import contextlib
import logging
import threading
import time

from kafka import TopicPartition, errors

from livefit_worker.decoding.registry import Registry
from livefit_worker.kafka.cluster import LATEST, Cluster, connect
from livefit_worker.kafka.definition import agree_on_definition
from livefit_worker.kafka.job import Job
from livefit_worker.kafka.membership import Membership
from livefit_worker.kafka.outbox import Outbox
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.tenure import Tenure
from livefit_worker.kafka.topics import Names, create_outputs, describe_outputs, input_partitions
from livefit_worker.kafka.transactions import Transactions
from livefit_worker.kafka.vitals import Vitals
from livefit_worker.settings.commands import RunSettings

log = logging.getLogger(__name__)

RETRY_WAIT_S = 0.5
MAX_FAILING_S = 600
_HOPELESS = (
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTransactionTimeoutError,
    errors.InvalidReplicationFactorError,
    errors.InvalidTopicError,
    errors.PolicyViolationError,
)


def run(settings: RunSettings, stop: threading.Event, vitals: Vitals | None = None) -> None:
    vitals, job = vitals or Vitals(), None
    with connect(settings) as cluster, contextlib.ExitStack() as stack:
        while not stop.is_set():
            try:
                job = job or _prepare(cluster, settings, stop, vitals, stack)
                if job and _serve(job):
                    return
            except errors.KafkaError as error:
                vitals.failing_since = vitals.failing_since or time.monotonic()
                if (
                    isinstance(error, _HOPELESS)
                    or time.monotonic() - vitals.failing_since > MAX_FAILING_S
                ):
                    raise
                vitals.restarts += 1
                vitals.wait()
                log.warning("starting again from the last commit, after %s", error)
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
    if not (definition := agree_on_definition(cluster, registry, settings, stop)):
        return None
    outputs = describe_outputs(cluster, names, names.outputs, definition.state_partitions)
    log.info("fitting %s on %s", definition.model.formula, " and ".join(topics))
    ends = cluster.places([TopicPartition(t, p) for t in topics for p in range(count)], LATEST)
    group = Membership(cluster, names.group, topics, settings.failover_s, stop)
    stack.callback(group.close)
    group.on_wait = vitals.wait
    return Job(settings, cluster, registry, names, outputs, definition, ends, group, stop, vitals)


def _serve(job: Job) -> bool:
    job.vitals.wait()
    job.vitals.progress = {}
    transactions = Transactions(job.cluster, f"{job.names.group}.{job.id}", job.settings.failover_s)
    state_partitions = job.outputs[job.names.state].partitions
    with (
        contextlib.closing(Outbox(job.names, job.outputs, transactions)) as outbox,
        Reader(job.cluster, state_partitions) as state,
    ):
        return Tenure(job, outbox, state).serve()
