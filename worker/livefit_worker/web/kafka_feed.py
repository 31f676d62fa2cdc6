"""Feeding a board from a pipeline's topics, and so from all its workers."""

import contextlib
import threading
import time

import polars as pl
from kafka.errors import KafkaError
from pydantic import ValidationError

from livefit.learning.store import UNPLACED
from livefit.models import Models
from livefit_worker.kafka.cluster import EARLIEST, LATEST, Cluster
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.restoring import Restorer
from livefit_worker.kafka.state import Definition
from livefit_worker.kafka.topics import Names
from livefit_worker.kafka.vitals import Vitals
from livefit_worker.messages import Reject
from livefit_worker.spans import Spans
from livefit_worker.web.activity import MAX_REJECTS, PREDICTION_SCHEMA
from livefit_worker.web.board import Board

POLL_MS = 200
LAG_INTERVAL_S = 1.0
RETRY_WAIT_S = 2.0
TAIL_RECORDS = 4_000


class Tail:
    """The latest records of a topic. Of a fast one, a sample."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._partitions = cluster, cluster.partitions(topic)
        self._reader = Reader(cluster, self._partitions, self._near_ends())
        self._allowance = TAIL_RECORDS * len(self._partitions)

    def renew(self) -> None:
        self._reader.skip_to(self._near_ends())
        self._allowance = TAIL_RECORDS * len(self._partitions)

    def poll(self) -> list[Spans]:
        found = (
            [records.values for _, records in self._reader.poll(0)] if self._allowance > 0 else []
        )
        self._allowance -= sum(len(values.starts) for values in found)
        return [values.take(slice(-TAIL_RECORDS, None)) for values in found if len(values.starts)]

    def close(self) -> None:
        self._reader.close()

    def _near_ends(self) -> dict[int, int]:
        ends = self._cluster.offsets(self._partitions, LATEST, stable=True)
        return {number: end - TAIL_RECORDS for number, end in ends.items()}


class KafkaFeed:
    def __init__(self, cluster: Cluster, names: Names, definition: Definition) -> None:
        self._cluster, self._names, self._definition = cluster, names, definition
        self.board = Board(
            names.pipeline, Models(definition.model), definition.model.key is not None
        )
        self.vitals = Vitals()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self._follow(stop)
            except KafkaError:
                self.board.problem = "Kafka is out of reach: trying again"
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
                    continue
                if time.monotonic() - checked >= LAG_INTERVAL_S:
                    checked = time.monotonic()
                    self._measure_lag(restorer)
                    predictions.renew()
                    rejects.renew()
                outputs = predictions.poll(), rejects.poll()
                if fetched or any(outputs) or not self.vitals.is_ready:
                    with board.lock:
                        restorer.load()
                        board.models, board.problem = models, None
                        self._note(restorer, *outputs)
                        board.note_change()

    def _measure_lag(self, restorer: Restorer) -> None:
        inputs = self._cluster.partitions(self._definition.topic)
        done = self._cluster.offsets(inputs, EARLIEST) | self._definition.starts
        done |= {partition: progress.offset for partition, progress in restorer.progress.items()}
        ends = self._cluster.offsets(inputs, LATEST)
        self.vitals.lag = {
            partition: max(end - done[partition], 0) for partition, end in ends.items()
        }
        self.board.activity.lag = sum(self.vitals.lag.values())

    def _note(self, restorer: Restorer, predictions: list[Spans], rejects: list[Spans]) -> None:
        activity, vitals = self.board.activity, self.vitals
        vitals.progress = {p: done for p, done in restorer.progress.items() if p != UNPLACED}
        vitals.models, vitals.is_ready = len(self.board.models.store.leaders), True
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
