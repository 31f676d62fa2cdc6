"""Serving from empty memory until the job is done or anything is in doubt: poll, step, commit."""

import contextlib
import logging
import time
from functools import partial

from livefit_worker.decoding.registry import RegistryDownError
from livefit_worker.kafka import hashing, publishing
from livefit_worker.kafka.allowance import Allowance, transaction_timeout_s
from livefit_worker.kafka.holdings import Holdings
from livefit_worker.kafka.intake import PIECES_AHEAD, Intake
from livefit_worker.kafka.job import Job
from livefit_worker.kafka.membership import Assignment
from livefit_worker.kafka.outbox import Outbox
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.state import Progress, describe
from livefit_worker.kafka.trial import Probation
from livefit_worker.records import Records

log = logging.getLogger(__name__)

LIVE_INTERVAL_S = 0.02
BACKLOG_COMMIT_INTERVAL_S = 0.5
"""Records in a backlog are late already: longer transactions clear it sooner."""
IDLE_POLL_S = 0.25
CHORE_INTERVAL_S = 1.0
REGISTRY_RETRY_S = 0.5
RECOVERED_S = 30
MAX_LAST_ROUNDS = 3
"""After these, another worker is still learning, and it will publish."""


class Tenure:
    def __init__(self, job: Job, outbox: Outbox, state: Reader) -> None:
        self._job, self._outbox = job, outbox
        self._holdings = Holdings(job, outbox, state)
        self._ledger = self._holdings.ledger
        self._assignment: Assignment | None = None
        self._polled = self._committed = self._chores_done = time.monotonic()
        self._allowance = Allowance(job.settings.failover_s)
        self._probation = Probation(job, self._holdings.pipeline, self._holdings.all_progress)
        self._has_begun_a_commit = False
        self._busy: set[int] = set()

    def serve(self) -> bool:
        """True once the worker's job is done."""
        while (intake := self._rebalance()) is not None:
            with contextlib.closing(intake):
                while not (self._is_done or self._job.group.must_rejoin):
                    self._turn(intake)
            self._save_all()
            if self._is_done:
                self._publish_all()
                log.info("%s", describe(self._ledger.progress.values()))
                return True
            self._holdings.prepare_to_release()
        return False

    @property
    def _is_done(self) -> bool:
        job = self._job
        return job.stop.is_set() or (
            job.settings.until_end
            and all(
                at >= job.ends.get(p, 0)
                for p, at in job.definition.offsets(self._ledger.progress).items()
            )
        )

    def _rebalance(self) -> Intake | None:
        """None when the worker must stop, or its memory may be stale."""
        self._job.vitals.wait()
        while assignment := self._job.group.join():
            earlier, self._assignment = self._assignment, assignment
            if earlier and self._ledger.progress and not assignment.follows(earlier):
                return None
            self._holdings.keep_only(assignment.partitions)
            if self._holdings.catch_up():
                intake = self._holdings.take(assignment.partitions)
                self._job.vitals.progress = self._ledger.copy_progress()
                self._job.vitals.note_ends(intake.ends)
                self._fit_timeout()
                return intake
            if self._job.stop.is_set():
                break
        return None

    def _turn(self, intake: Intake) -> None:
        """On a live stream: fetch, handle it all, commit. In a backlog, the three overlap."""
        ledger, job = self._ledger, self._job
        if intake.has_backlog and len(intake) <= PIECES_AHEAD:
            intake.poll(0 if len(intake) else LIVE_INTERVAL_S, self._allowance.step)
        elif not len(intake):
            self._outbox.await_commit()
            time.sleep(max(self._polled + LIVE_INTERVAL_S - time.monotonic(), 0))
            self._polled = time.monotonic()
            intake.poll(IDLE_POLL_S, self._allowance.step)
        if job.has_lost_its_state.is_set():
            self._holdings.verify_topics()
        self._handle(intake)
        if self._holdings.has_others and (intake.has_backlog or not len(intake)):
            self._holdings.follow_others()

        waited_s = time.monotonic() - self._committed
        is_time = waited_s >= BACKLOG_COMMIT_INTERVAL_S or not (intake.has_backlog or len(intake))
        if self._allowance.is_spent or (is_time and ledger.has_news):
            self._outbox.await_commit()
            self._commit(publishing.BEHIND if intake.has_backlog else publishing.LIVE)
        elif waited_s > RECOVERED_S:
            job.vitals.failing_since = None
        if job.definition.labels_topic and time.monotonic() - self._chores_done >= CHORE_INTERVAL_S:
            self._look_after_joins(intake)
        self._report()

    def _handle(self, intake: Intake) -> None:
        vitals = self._job.vitals
        try:
            if len(intake):
                if not self._probation.admits(intake.peek().batches):
                    return
                decoded = intake.take()
                self._allowance.spend(sum(len(records or ()) for records in decoded.fetched))
                self._ledger.handle(decoded)
                self._note_keys(decoded.partition, decoded.fetched)
                vitals.clear_alarm("registry")
        except RegistryDownError as error:
            vitals.raise_alarm("registry", f"{error}: trying again")
            self._job.group.stay()
            self._job.stop.wait(REGISTRY_RETRY_S)

    def _note_keys(self, partition: int, fetched: list[Records | None]) -> None:
        self._busy.add(partition)
        labels, count = self._ledger.progress[partition].labels, self._holdings.partitions
        if labels and count > 1:
            labels.hashings = [
                hashing.narrowed(known, records.keys, partition, count) if records else known
                for known, records in zip(labels.hashings, fetched, strict=True)
            ]

    def _look_after_joins(self, intake: Intake) -> None:
        idle_s = min(time.monotonic() - self._chores_done, 2 * CHORE_INTERVAL_S)
        for partition in filter(intake.is_idle, self._ledger.progress.keys() - self._busy):
            self._ledger.wait(partition, idle_s)
        self._chores_done, self._busy = time.monotonic(), set()
        self._check_hashing()

    def _report(self) -> None:
        vitals = self._job.vitals
        vitals.models, vitals.is_at_work = len(self._holdings.models.store.leaders), True
        vitals.beat()

    def _check_hashing(self) -> None:
        joins = [done.labels for done in self._holdings.all_progress.values() if done.labels]
        if problem := hashing.mismatch(joins):
            self._job.vitals.raise_alarm("hashing", problem)
        else:
            self._job.vitals.clear_alarm("hashing")

    def _commit(self, publishing_pace: float = publishing.LIVE) -> None:
        assert self._assignment
        self._committed = time.monotonic()
        if not self._has_begun_a_commit:
            self._has_begun_a_commit = True
            self._job.failed_commits += 1  # until it is done
        then = partial(self._note_success, *self._allowance.renew())
        self._ledger.commit(
            self._assignment.generation, then, publishing_pace, self._holdings.verify_topics
        )
        self._fit_timeout()

    def _fit_timeout(self) -> None:
        failures = 0 if self._has_begun_a_commit else self._job.failed_commits
        size = self._ledger.most_snapshot_bytes
        self._outbox.set_timeout(
            transaction_timeout_s(self._job.settings.failover_s, size, failures)
        )

    def _note_success(self, spent: int, started: float, progress: dict[int, Progress]) -> None:
        self._allowance.adapt(spent, started)
        self._job.vitals.failing_since, self._job.failed_commits = None, 0
        self._job.vitals.progress = progress
        self._job.vitals.beat()

    def _save_all(self) -> None:
        """A partition at a time, so that no transaction takes longer than one snapshot does."""
        for partition in self._ledger.unsaved:
            self._ledger.touch(partition)
            self._commit()
        self._outbox.flush()

    def _publish_all(self) -> None:
        """Of workers that stop together, the last to publish must have seen what all learnt."""
        publisher = self._ledger.publisher
        for _ in range(MAX_LAST_ROUNDS):
            while not publisher.is_done:
                self._job.group.stay()
                self._commit(publishing.HURRY)
            self._outbox.flush()
            if self._holdings.has_others:
                self._holdings.catch_up(until_rebalance=False)
            if publisher.is_done:
                break
        self._check_hashing()
        if stale := [p for p, done in self._ledger.progress.items() if not done.is_published]:
            for partition in stale:
                self._ledger.touch(partition)
            self._commit()
            self._outbox.flush()
