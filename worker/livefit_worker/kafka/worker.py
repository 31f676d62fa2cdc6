"""The worker: join the group, serve each assignment, and start over after any doubt."""

import contextlib
import logging
import threading
import time
import uuid

from kafka import errors

from livefit_worker.kafka.cluster import LATEST, connect
from livefit_worker.kafka.definition import agree_on_definition, require_one_order
from livefit_worker.kafka.membership import Membership
from livefit_worker.kafka.outbox import Outbox
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.tenure import Job, Tenure
from livefit_worker.kafka.topics import Names, input_partitions, prepare_outputs
from livefit_worker.kafka.transactions import Transactions
from livefit_worker.kafka.vitals import Vitals
from livefit_worker.settings import RunSettings

log = logging.getLogger(__name__)

RETRY_WAIT_S = 0.5
MAX_FAILING_S = 600
_HOPELESS = (errors.AuthorizationError, errors.InvalidSessionTimeoutError)


def run(settings: RunSettings, stop: threading.Event, vitals: Vitals | None = None) -> None:
    vitals = vitals or Vitals()
    names, topic = Names(settings.name), settings.topic
    with connect(settings.brokers) as cluster:
        require_one_order(settings.model_only(), len(input_partitions(cluster, topic)))
        outputs = prepare_outputs(cluster, names, topic)
        if not (definition := agree_on_definition(cluster, names, settings, stop)):
            return
        log.info("fitting %s on %s", definition.model.formula, topic)
        ends = cluster.offsets(input_partitions(cluster, topic), LATEST)
        group = Membership(cluster, names.group, topic, settings.failover_s, stop)
        group.on_wait = vitals.wait
        with contextlib.closing(group):
            _keep_serving(
                Job(settings, cluster, names, outputs, definition, ends, group, stop, vitals)
            )


def _keep_serving(job: Job) -> None:
    # One id for the process: each new producer then aborts what the last one left open.
    transactional_id = f"{job.names.group}.{uuid.uuid4()}"
    while not job.stop.is_set():
        try:
            if _serve(job, transactional_id):
                return
        except errors.KafkaError as error:
            job.failing_since = job.failing_since or time.monotonic()
            if isinstance(error, _HOPELESS) or time.monotonic() - job.failing_since > MAX_FAILING_S:
                raise
            job.vitals.restarts += 1
            job.vitals.wait()
            log.warning("starting again from the last commit, after %s", error)
            job.stop.wait(RETRY_WAIT_S)


def _serve(job: Job, transactional_id: str) -> bool:
    job.vitals.wait()
    job.vitals.progress = {}
    job.group.join()
    if not (assignment := job.group.assignment):
        return False
    job.group.pause()
    transactions = Transactions(job.cluster, transactional_id, job.settings.failover_s)
    outbox = Outbox(job.settings.topic, job.names, job.outputs, transactions)
    state_partitions = job.outputs[job.names.state].partitions
    with contextlib.closing(outbox), Reader(job.cluster, state_partitions) as state:
        return Tenure(job, assignment, outbox, state).serve()
