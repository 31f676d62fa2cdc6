"""Feeding the dashboard from a pipeline's topics, and so from all its workers."""

import contextlib
import logging
import threading
import time

import polars as pl
from kafka.errors import KafkaError
from pydantic import ValidationError

from livefit.engine import Engine
from livefit.parts import UNPLACED
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.kafka.cluster import EARLIEST, LATEST, Cluster
from livefit_worker.kafka.reader import Reader
from livefit_worker.kafka.tail import Tail
from livefit_worker.messages import Reject
from livefit_worker.runtime.health import Health
from livefit_worker.runtime.names import Names
from livefit_worker.runtime.probe import expecting_answers
from livefit_worker.runtime.restorer import Restorer, stored_definition
from livefit_worker.runtime.state import Definition
from livefit_worker.web.activity import MAX_REJECTS, PREDICTION_SCHEMA
from livefit_worker.web.dashboard_state import DashboardState

log = logging.getLogger(__name__)

POLL_MS = 200
LAG_INTERVAL_S = 1.0
RETRY_WAIT_S = 2.0


class KafkaFeed:
    """Follows a pipeline's topics, and keeps the dashboard's state up to date."""

    def __init__(self, cluster: Cluster, names: Names, definition: Definition) -> None:
        self._cluster, self._names, self._definition = cluster, names, definition
        self.state = DashboardState(
            names.pipeline, Engine(definition.model), definition.model.key is not None
        )
        self.health = Health()
        self._state_id = cluster.topic_id(names.state)

    def run(self, stop: threading.Event) -> None:
        with expecting_answers(self._cluster.brokers, self.health):
            self._keep_following(stop)

    def _keep_following(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                if self._is_same_pipeline():
                    self._follow(stop)
                elif definition := stored_definition(self._cluster, self._names):
                    self._definition = definition
                    self._state_id = self._cluster.topic_id(self._names.state)
                    self.state.restart(Engine(definition.model), definition.model.key is not None)
                else:
                    self._wait("The pipeline was reset: waiting for a worker", stop)
            except KafkaError:
                self._wait("Kafka is out of reach: trying again", stop)

    def _is_same_pipeline(self) -> bool:
        state_id = self._cluster.topic_id(self._names.state)
        self.health.note_answer()
        return state_id == self._state_id

    def _wait(self, problem: str, stop: threading.Event) -> None:
        if problem != self.state.problem:
            log.warning("%s", problem)
        self.state.problem = problem
        self.health.wait()
        stop.wait(RETRY_WAIT_S)

    def _follow(self, stop: threading.Event) -> None:
        cluster, names, state = self._cluster, self._names, self.state
        engine = Engine(self._definition.model)
        restorer, checked = Restorer(engine), 0.0
        with (
            Reader(cluster, cluster.partitions(names.state)) as reader,
            contextlib.closing(Tail(cluster, names.predictions)) as predictions,
            contextlib.closing(Tail(cluster, names.rejects)) as rejects,
        ):
            while not stop.is_set():
                self.health.beat()
                fetched = list(reader.poll(POLL_MS))
                for _, records in fetched:
                    restorer.read(records)
                if not reader.caught_up:
                    if fetched:
                        self.health.note_answer()
                    continue
                if time.monotonic() - checked >= LAG_INTERVAL_S:
                    checked = time.monotonic()
                    if not self._is_same_pipeline():
                        self.health.wait()
                        return
                    self._measure_lag(restorer)
                    predictions.renew()
                    rejects.renew()
                outputs = predictions.poll(), rejects.poll()
                if fetched or any(outputs) or not self.health.is_at_work:
                    with state.lock:
                        restorer.load()
                        state.engine, state.problem = engine, None
                        self._note(restorer, *outputs)
                        state.note_change()

    def _measure_lag(self, restorer: Restorer) -> None:
        cluster, definition = self._cluster, self._definition
        tps = [tp for topic in definition.topics for tp in cluster.partitions(topic)]
        done = {
            tp: definition.start(tp, at) for tp, at in cluster.list_offsets(tps, EARLIEST).items()
        }
        self._note_progress(restorer)
        self.health.topics = definition.topics
        self.health.note_ends(cluster.list_offsets(tps, LATEST), done)
        self.state.activity.lag = self.health.lag.total()

    def _note_progress(self, restorer: Restorer) -> None:
        self.health.progress = {p: done for p, done in restorer.progress.items() if p != UNPLACED}

    def _note(
        self, restorer: Restorer, predictions: list[BinaryArray], rejects: list[BinaryArray]
    ) -> None:
        activity, health = self.state.activity, self.health
        self._note_progress(restorer)
        health.models, health.is_at_work = len(self.state.engine), True
        published, learnt, rejected = (
            sum(getattr(done, count) for done in health.progress.values())
            for count in ("predictions", "learnt", "rejects")
        )
        activity.note_totals(published + rejected, learnt, rejected)
        # Anyone may have written to these topics.
        for values in predictions:
            with contextlib.suppress(pl.exceptions.PolarsError):
                lines = values.to_lines().tobytes()
                activity.note_predictions(pl.read_ndjson(lines, schema=PREDICTION_SCHEMA))
        for value in (value for values in rejects for value in values.to_list()[-MAX_REJECTS:]):
            with contextlib.suppress(ValidationError):
                reject = Reject.model_validate_json(value)
                activity.note_reject(reject.reason, reject.original)
