"""Feeding a board from a pipeline's topics, and so from all its workers."""

import contextlib
import logging
import threading
import time

import polars as pl
from kafka import TopicPartition
from kafka.errors import KafkaError
from pydantic import ValidationError

from livefit.learning.store import UNPLACED
from livefit.models import Models
from livefit_worker.kafka.cluster import EARLIEST, LATEST, Cluster
from livefit_worker.kafka.probing import expecting_answers
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.restoring import Restorer, stored_definition
from livefit_worker.kafka.state import Definition
from livefit_worker.kafka.tail import Tail
from livefit_worker.kafka.topics import Names
from livefit_worker.kafka.vitals import Vitals
from livefit_worker.messages import Reject
from livefit_worker.spans import Spans
from livefit_worker.web.activity import MAX_REJECTS, PREDICTION_SCHEMA
from livefit_worker.web.board import Board

log = logging.getLogger(__name__)

POLL_MS = 200
LAG_INTERVAL_S = 1.0
RETRY_WAIT_S = 2.0


class KafkaFeed:
    def __init__(self, cluster: Cluster, names: Names, definition: Definition) -> None:
        self._cluster, self._names, self._definition = cluster, names, definition
        self.board = Board(
            names.pipeline, Models(definition.model), definition.model.key is not None
        )
        self.vitals = Vitals()
        self._state_id = cluster.topic_id(names.state)

    def run(self, stop: threading.Event) -> None:
        with expecting_answers(self._cluster.brokers, self.vitals):
            self._keep_following(stop)

    def _keep_following(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                if self._is_same_pipeline():
                    self._follow(stop)
                elif definition := stored_definition(self._cluster, self._names):
                    self._definition, self._state_id = (
                        definition,
                        self._cluster.topic_id(self._names.state),
                    )
                    self.board.restart(Models(definition.model), definition.model.key is not None)
                else:
                    self._wait("The pipeline was reset: waiting for a worker", stop)
            except KafkaError:
                self._wait("Kafka is out of reach: trying again", stop)

    def _is_same_pipeline(self) -> bool:
        state_id = self._cluster.topic_id(self._names.state)
        self.vitals.note_answer()
        return state_id == self._state_id

    def _wait(self, problem: str, stop: threading.Event) -> None:
        if problem != self.board.problem:
            log.warning("%s", problem)
        self.board.problem = problem
        self.vitals.wait()
        stop.wait(RETRY_WAIT_S)

    def _follow(self, stop: threading.Event) -> None:
        cluster, names, board = self._cluster, self._names, self.board
        models = Models(self._definition.model)
        restorer, checked = Restorer(models), 0.0
        with (
            Reader(cluster, cluster.partitions(names.state)) as state,
            contextlib.closing(Tail(cluster, names.predictions)) as predictions,
            contextlib.closing(Tail(cluster, names.rejects)) as rejects,
        ):
            while not stop.is_set():
                self.vitals.beat()
                fetched = list(state.poll(POLL_MS))
                for _, records in fetched:
                    restorer.read(records)
                if not state.caught_up:
                    if fetched:
                        self.vitals.note_answer()
                    continue
                if time.monotonic() - checked >= LAG_INTERVAL_S:
                    checked = time.monotonic()
                    if not self._is_same_pipeline():
                        self.vitals.wait()
                        return
                    self._measure_lag(restorer)
                    predictions.renew()
                    rejects.renew()
                outputs = predictions.poll(), rejects.poll()
                if fetched or any(outputs) or not self.vitals.is_at_work:
                    with board.lock:
                        restorer.load()
                        board.models, board.problem = models, None
                        self._note(restorer, *outputs)
                        board.note_change()

    def _measure_lag(self, restorer: Restorer) -> None:
        cluster, definition = self._cluster, self._definition
        places = [place for topic in definition.topics for place in cluster.partitions(topic)]
        done = cluster.places(places, EARLIEST)
        for topic, starts in zip(
            definition.topics, (definition.starts, definition.label_starts), strict=False
        ):
            done |= {TopicPartition(topic, partition): at for partition, at in starts.items()}
        self._note_progress(restorer)
        self.vitals.topics = definition.topics
        self.vitals.note_ends(cluster.places(places, LATEST), done)
        self.board.activity.lag = self.vitals.lag.total()

    def _note_progress(self, restorer: Restorer) -> None:
        self.vitals.progress = {p: done for p, done in restorer.progress.items() if p != UNPLACED}

    def _note(self, restorer: Restorer, predictions: list[Spans], rejects: list[Spans]) -> None:
        activity, vitals = self.board.activity, self.vitals
        self._note_progress(restorer)
        vitals.models, vitals.is_at_work = len(self.board.models.store.leaders), True
        published, learnt, rejected = (
            sum(getattr(done, count) for done in vitals.progress.values())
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
