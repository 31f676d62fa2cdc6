"""Poll, process, commit: from empty memory, until the job is done or anything is in doubt."""

import contextlib
import logging
import time

from livefit_worker.kafka.cluster import LATEST
from livefit_worker.kafka.group import Assignment
from livefit_worker.runtime import publisher
from livefit_worker.runtime.checkpoint import Checkpoint
from livefit_worker.runtime.context import WorkerContext
from livefit_worker.runtime.input import PIECES_AHEAD, InputQueue
from livefit_worker.runtime.monitor import Monitor
from livefit_worker.runtime.output import Output
from livefit_worker.runtime.processor import Processor
from livefit_worker.runtime.state import describe
from livefit_worker.runtime.tasks import TaskManager
from livefit_worker.serde.record_decoder import RecordDecoder
from livefit_worker.serde.registry import RegistryDownError

log = logging.getLogger(__name__)

LIVE_INTERVAL_S = 0.02
BACKLOG_COMMIT_INTERVAL_S = 0.5
"""Records in a backlog are late already: longer transactions clear it sooner."""
COMMIT_SHARE = 0.15
"""Of a backlog's time. Where keys span partitions, every commit stores most of their shards."""
IDLE_POLL_S = 0.25
CHORE_INTERVAL_S = 1.0
REGISTRY_RETRY_S = 0.5
RECOVERED_S = 30
MAX_LAST_ROUNDS = 3
"""After these, another worker is still learning, and it will publish."""


class PollLoop:
    """Fetches records, has them processed, and decides when to commit."""

    def __init__(self, context: WorkerContext, output: Output) -> None:
        self._context, self._output = context, output
        self._manager = manager = TaskManager(context, output)
        self._checkpoint = Checkpoint(context, manager, output)
        self._decoders = [RecordDecoder(f, context.registry) for f in manager.pipeline.fields]
        self._monitor = Monitor(context.health, manager.engine, self._decoders)
        self._assignment: Assignment | None = None
        self._polled = self._chores_done = time.monotonic()

    def serve(self) -> bool:
        """True once the worker's job is done."""
        try:
            while (queue := self._rebalance()) is not None:
                helpers = self._manager, self._checkpoint, self._output, self._monitor
                with contextlib.closing(Processor(self._context, *helpers, queue)) as processor:
                    while not (self._is_done or self._context.group.must_rejoin):
                        self._turn(queue, processor)
                self._manager.hide(())
                self._checkpoint.store_all()
                if self._is_done:
                    self._publish_all()
                    log.info("%s", describe(self._manager.progress.values()))
                    return True
            return False
        finally:
            self._manager.remote.close()

    @property
    def _is_done(self) -> bool:
        context = self._context
        return context.stop.is_set() or (
            context.settings.until_end
            and all(
                at.offset >= context.ends.get(tp, 0) for tp, at in self._manager.positions.items()
            )
        )

    def _rebalance(self) -> InputQueue | None:
        """None when the worker must stop, or its memory may be stale."""
        context, manager = self._context, self._manager
        context.health.wait()
        while not context.stop.is_set() and (assignment := context.group.join()):
            earlier, self._assignment = self._assignment, assignment
            if earlier and manager.tasks and not assignment.follows(earlier):
                return None
            if manager.assign(assignment.partitions):
                ends = context.cluster.list_offsets(manager.positions, LATEST, stable=True)
                queue = InputQueue(context.group, context.definition.topics, ends, self._decoders)
                for tp, position in manager.positions.items():
                    queue.start(tp, position.offset)
                self._monitor.keep_only(assignment.partitions)
                context.health.progress = self._checkpoint.copy_progress()
                context.health.note_ends(ends)
                self._checkpoint.generation = assignment.generation
                self._checkpoint.fit_timeout()
                return queue
        return None

    def _turn(self, queue: InputQueue, processor: Processor) -> None:
        """On a live stream: fetch, process it all, commit. In a backlog, the three overlap."""
        context = self._context
        self._fetch(queue, processor)
        if context.has_lost_its_state.is_set():
            self._checkpoint.verify_topics()
        try:
            processor.step()
        except RegistryDownError as error:
            context.health.raise_alarm("registry", f"{error}: trying again")
            context.group.stay()
            context.stop.wait(REGISTRY_RETRY_S)
        self._commit_if_due(queue, processor)
        if context.definition.labels_topic:
            self._look_after_joins(queue, processor)
        self._monitor.report()

    def _fetch(self, queue: InputQueue, processor: Processor) -> None:
        most, held = self._checkpoint.budget.step, processor.order.held
        if queue.has_backlog and len(queue) <= PIECES_AHEAD:
            queue.poll(0 if processor.has_work else LIVE_INTERVAL_S, most, held)
        elif not processor.has_work:
            self._output.await_commit()
            time.sleep(max(self._polled + LIVE_INTERVAL_S - time.monotonic(), 0))
            self._polled = time.monotonic()
            queue.poll(IDLE_POLL_S, most, held)

    def _commit_if_due(self, queue: InputQueue, processor: Processor) -> None:
        checkpoint = self._checkpoint
        waited_s = time.monotonic() - checkpoint.begun_at
        interval_s = max(BACKLOG_COMMIT_INTERVAL_S, checkpoint.took_s / COMMIT_SHARE)
        is_drained = not (queue.has_backlog or len(queue) or processor.order)
        is_time = is_drained or waited_s >= interval_s
        if checkpoint.budget.is_spent or (is_time and checkpoint.is_wanted):
            self._output.await_commit()
            checkpoint.commit(publisher.BEHIND if queue.has_backlog else publisher.LIVE)
        elif waited_s > RECOVERED_S:
            self._context.health.failing_since = None

    def _look_after_joins(self, queue: InputQueue, processor: Processor) -> None:
        if (passed_s := time.monotonic() - self._chores_done) < CHORE_INTERVAL_S:
            return
        for partition, task in self._manager.tasks.items():
            if queue.is_idle(partition) and not (processor.order or partition in processor.busy):
                task.wait(min(passed_s, 2 * CHORE_INTERVAL_S))
        self._chores_done = time.monotonic()
        processor.busy.clear()
        self._monitor.check_partitioners(self._manager.remote.progress.values())

    def _publish_all(self) -> None:
        """Of workers that stop together, the last to publish must have seen what all learnt."""
        manager = self._manager
        for _ in range(MAX_LAST_ROUNDS):
            manager.remote.catch_up_to_stop()
            if manager.publisher.is_done:
                break
            while not manager.publisher.is_done:
                self._context.group.stay()
                self._checkpoint.commit(publisher.HURRY)
            self._output.flush()
        self._monitor.check_partitioners(manager.remote.progress.values())
        for task in manager.tasks.values():
            task.is_uncommitted |= not task.progress.is_published
        if self._checkpoint.is_wanted:
            self._checkpoint.commit()
            self._output.flush()
