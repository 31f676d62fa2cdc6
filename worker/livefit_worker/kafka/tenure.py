"""Serving one assignment of partitions: restore, then poll and commit."""

import logging
import math
import threading
import time
from dataclasses import dataclass

from livefit.errors import LivefitError
from livefit.learning.store import UNPLACED
from livefit_worker.kafka.cluster import EARLIEST, LATEST, Cluster
from livefit_worker.kafka.definition import require_one_order
from livefit_worker.kafka.ledger import Ledger
from livefit_worker.kafka.membership import Assignment, Membership
from livefit_worker.kafka.outbox import Outbox
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.restoring import Restorer
from livefit_worker.kafka.state import Definition, Progress, describe
from livefit_worker.kafka.topics import Names, Output, input_partitions
from livefit_worker.kafka.vitals import Vitals
from livefit_worker.settings import RunSettings

log = logging.getLogger(__name__)

COMMIT_INTERVAL_S = 0.05
BACKLOG_COMMIT_INTERVAL_S = 0.5
"""Records in a backlog are late already: longer transactions clear it sooner."""
PUBLISH_INTERVAL_S = 1.0
MODELS_PER_PUBLISH = 500
IDLE_POLL_S = 0.25
RECOVERED_S = 30


@dataclass
class Job:
    """What lasts as long as the worker does."""

    settings: RunSettings
    cluster: Cluster
    names: Names
    outputs: dict[str, Output]
    definition: Definition
    ends: dict[int, int]  # of the input, when the worker started
    group: Membership
    stop: threading.Event
    vitals: Vitals
    failing_since: float | None = None


class Tenure:
    """It starts from empty memory, and ends at the first rebalance or error."""

    def __init__(self, job: Job, assignment: Assignment, outbox: Outbox, state: Reader) -> None:
        self._job, self._assignment, self._state = job, assignment, state
        self._ledger = Ledger(job.definition, job.names, outbox)
        self._restorer = Restorer(self._ledger.models)
        self._inputs = input_partitions(job.cluster, job.settings.topic)
        self._others = set(range(len(self._inputs))) - set(assignment.partitions)
        if len(self._inputs) > 1 and not job.definition.model.order_dependence:
            self._ledger.models.router.horizon = self._horizon

    def serve(self) -> bool:
        """True once the worker's job is done."""
        return self._restore() and self._work()

    @property
    def _revoked(self) -> bool:
        return self._job.group.assignment is not self._assignment

    def _restore(self) -> bool:
        job = self._job
        while not self._state.caught_up:
            for _, records in self._state.poll():
                self._restorer.read(records)
            job.group.join()
            job.vitals.beat()
            if job.stop.is_set() or self._revoked:
                return False
        self._restorer.load()
        topic = job.outputs[job.names.state]
        self._state.pause(set(topic.partitions) - set(map(topic.beside, self._others)))

        inputs, topic_id = self._inputs, job.cluster.topic_id(job.settings.topic)
        require_one_order(job.definition.model, len(inputs))
        firsts, ends = job.cluster.offsets(inputs, EARLIEST), job.cluster.offsets(inputs, LATEST)
        for partition in self._assignment.partitions:
            self._resume(partition, firsts[partition], ends[partition], topic_id)
        positions = (f"{p}@{done.offset}" for p, done in self._ledger.progress.items())
        log.info("reading partitions: %s", ", ".join(positions) or "none")
        return True

    def _resume(self, partition: int, first: int, end: int, topic_id: str) -> None:
        ledger = self._ledger
        fresh = Progress(offset=self._job.definition.starts.get(partition, first))
        progress = ledger.progress[partition] = self._restorer.progress.setdefault(partition, fresh)
        self._restorer.take_over(partition)
        if progress.topic_id not in (None, topic_id) or progress.offset > end:
            self._cross_gap(partition, first, "the topic has been made again")
        elif progress.offset < first:
            self._cross_gap(
                partition, first, f"offsets {progress.offset} to {first - 1} were deleted unread"
            )
        progress.topic_id = topic_id
        self._job.group.resume(partition, progress.offset)
        # A crash may have come between a model's last commit and its coefficients.
        ledger.mark_unpublished(ledger.models.keys(partition))
        if partition == 0:
            ledger.mark_unpublished(ledger.models.keys(UNPLACED))

    def _cross_gap(self, partition: int, first: int, cause: str) -> None:
        settings, offset = self._job.settings, self._ledger.progress[partition].offset
        gap = f"partition {partition} of {settings.topic} was read to offset {offset}, but {cause}"
        if not settings.accept_gap:
            raise LivefitError(f"{gap}: --accept-gap carries on from offset {first}")
        log.warning("%s: carrying on from offset %d", gap, first)
        self._ledger.advance(partition, first)

    def _work(self) -> bool:
        ledger, group = self._ledger, self._job.group
        committed = published = time.monotonic()
        while not self._job.stop.is_set() and not self._reached_end():
            wait_s = max(committed + COMMIT_INTERVAL_S - time.monotonic(), 0.01)
            fetched = group.poll(wait_s if ledger.has_uncommitted else IDLE_POLL_S)
            if self._revoked:
                return False
            self._report()
            for partition, records in fetched:
                ledger.handle(partition, records)
            if self._others:
                self._follow_others()

            now = time.monotonic()
            behind = any(group.lag(p, records.next_offset) for p, records in fetched)
            interval_s = BACKLOG_COMMIT_INTERVAL_S if behind else COMMIT_INTERVAL_S
            publish = now - published >= PUBLISH_INTERVAL_S
            has_news = ledger.has_uncommitted or (publish and ledger.has_unpublished)
            if has_news and now - committed >= interval_s:
                ledger.commit(self._assignment.generation, MODELS_PER_PUBLISH if publish else 0)
                committed, self._job.failing_since = time.monotonic(), None
                published = now if publish else published
            elif not has_news and now - committed > RECOVERED_S:
                self._job.failing_since = None

        while ledger.has_uncommitted or ledger.has_unpublished:
            ledger.commit(self._assignment.generation, MODELS_PER_PUBLISH)
        log.info("%s", describe(ledger.progress.values()))
        return True

    def _report(self) -> None:
        ledger, vitals = self._ledger, self._job.vitals
        if not ledger.has_uncommitted:
            vitals.progress = {p: done.model_copy() for p, done in ledger.progress.items()}
        vitals.lag = {p: self._job.group.lag(p, done.offset) for p, done in vitals.progress.items()}
        vitals.models, vitals.is_ready = len(ledger.models.store.leaders), True
        vitals.beat()

    def _follow_others(self) -> None:
        """Take in the shards that other workers have committed."""
        models, own = self._ledger.models, self._assignment.partitions
        for _, records in self._state.poll(0):
            self._restorer.read(records)
            self._ledger.mark_unpublished(
                key
                for key in self._restorer.load()
                if key not in models.store.leaders or any(models.has_shard(key, p) for p in own)
            )

    def _horizon(self, partition: int) -> float:
        """The slowest clock among the other partitions that have unread records."""
        cluster, ticks = self._job.cluster, [math.inf]
        others = [other for other in self._inputs if other.partition != partition]
        firsts = cluster.offsets(others, EARLIEST) | self._job.definition.starts
        for other, end in cluster.offsets(others, LATEST).items():
            done = self._restorer.progress.get(other, Progress(offset=firsts[other]))
            if done.offset < end:
                ticks.append(-math.inf if done.clock.tick is None else done.clock.tick)
        return min(ticks)

    def _reached_end(self) -> bool:
        ends, progress = self._job.ends, self._ledger.progress
        return self._job.settings.until_end and all(
            done.offset >= ends.get(partition, 0) for partition, done in progress.items()
        )
