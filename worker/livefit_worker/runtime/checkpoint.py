"""Committing predictions, rejects, models and offsets, all in one transaction."""

import math
import time
from typing import Any

from kafka import OffsetAndMetadata
from kafka.errors import KafkaError

from livefit_worker.kafka.producer import Transactions
from livefit_worker.runtime import publisher
from livefit_worker.runtime.budget import TransactionBudget, transaction_timeout_s
from livefit_worker.runtime.context import WorkerContext
from livefit_worker.runtime.output import Output
from livefit_worker.runtime.state import Progress
from livefit_worker.runtime.task import Task
from livefit_worker.runtime.tasks import TaskManager

SHARDS_PER_COMMIT = 20_000
"""Past this, snapshots that can wait do, so that a transaction does not time out."""
VERIFY_INTERVAL_S = 0.1
"""Less than it takes to delete a topic, make it again and fetch from it."""


class Checkpoint:
    """Commits all that a worker's tasks have done since the last time."""

    def __init__(self, context: WorkerContext, manager: TaskManager, output: Output) -> None:
        self._context, self._manager, self._output = context, manager, output
        self.budget = TransactionBudget(context.settings.failover_s)
        self.generation: Any = None
        self.took_s = 0.0
        """How long the last commit held up the poll loop."""
        self.begun_at, self._verified, self._is_first = time.monotonic(), -math.inf, True

    @property
    def is_wanted(self) -> bool:
        tasks = self._manager.tasks.values()
        return self._manager.publisher.is_due or any(
            t.is_uncommitted or self._is_due(t) for t in tasks
        )

    def commit(self, publishing_pace: float = publisher.LIVE) -> None:
        """The predictions and rejects are in the open transaction already."""
        context, manager, self.begun_at = self._context, self._manager, time.monotonic()
        context.failed_commits += self._is_first  # until it is done
        self._is_first, spent, generation, shards = False, self.budget.renew(), self.generation, 0

        # 1. The snapshots that are due.
        for task in sorted(filter(self._is_due, manager.tasks.values()), key=_oldest_first):
            assert task.lag
            if not (manager.can_relearn and task.lag.is_repeatable and shards > SHARDS_PER_COMMIT):
                shards += min(task.lag.records, len(task.shards.slots))
                manager.publisher.note_changes(task.shards.mark_shared_changes())
                manager.publisher.dropped.update(deleted := task.snapshot())
                manager.republish(deleted)
        # 2. The coefficients whose turn it is.
        manager.publisher.send(publishing_pace)
        # 3. Each partition's progress, which closes its records in the state topic.
        for task in manager.tasks.values():
            if task.is_uncommitted:
                task.store_progress(manager.publisher.is_done)
        progress, topic = self.copy_progress(), context.definition.topic
        offsets = {
            tp: OffsetAndMetadata(
                at.offset, progress[tp.partition].as_metadata() * (tp.topic == topic), -1
            )
            for tp, at in manager.positions.items()
        }

        def finish(transaction: Transactions) -> None:
            """This runs on the output's thread, while the next records are processed."""
            # 4. The topics are still those that were read.
            self.verify_topics()
            # 5. Every batch is in its log, where a successor finds all that can still commit.
            transaction.flush()
            # 6. The offsets, which the broker refuses unless this worker still owns the partitions.
            transaction.send_offsets(offsets, generation)
            # 7. All of it becomes visible at once.
            transaction.commit()
            # 8. Only now does it count.
            self.budget.adapt(*spent)
            context.health.failing_since, context.failed_commits = None, 0
            context.health.progress = progress
            context.health.beat()

        self._output.commit(finish)
        self.fit_timeout()
        self.took_s = time.monotonic() - self.begun_at

    def store_all(self) -> None:
        """A task at a time, so that no transaction takes longer than one snapshot does."""
        for task in self._manager.tasks.values():
            if task.lag:
                task.require_snapshot()
                self.commit()
        self._output.flush()

    def copy_progress(self) -> dict[int, Progress]:
        own = self._manager.progress.items()
        return {partition: done.model_copy(deep=bool(done.labels)) for partition, done in own}

    def fit_timeout(self) -> None:
        """Give the next transaction the time that a snapshot of all tasks would take."""
        context, tasks = self._context, self._manager.tasks.values()
        size = sum(len(task.shards.slots) * task.shards.shard_bytes for task in tasks)
        failures = context.failed_commits * self._is_first
        self._output.set_timeout(transaction_timeout_s(context.settings.failover_s, size, failures))

    def verify_topics(self) -> None:
        """Records are fetched and sent by a name, which a new topic may have taken."""
        if time.monotonic() - self._verified >= VERIFY_INTERVAL_S:
            context, self._verified = self._context, time.monotonic()
            expected = self._manager.topic_ids | {context.names.state: context.state_id}
            found = context.cluster.topic_ids(list(expected))
            for topic in (topic for topic in expected if found.get(topic) != expected[topic]):
                raise KafkaError(f"{topic} was deleted or made again")

    def _is_due(self, task: Task) -> bool:
        shards, must = task.shards, not self._manager.can_relearn
        return bool(task.lag and (must or task.lag.is_due(len(shards.slots), shards.shard_bytes)))


def _oldest_first(task: Task) -> float:
    return task.lag.since if task.lag else math.inf
