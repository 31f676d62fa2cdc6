"""Poll, process, commit: from empty memory, until the job is done or anything is in doubt."""

import contextlib
import logging
import math
import time

import numpy as np
import polars as pl

from livefit.jit import Floats
from livefit_worker.kafka.cluster import LATEST
from livefit_worker.kafka.group import Assignment
from livefit_worker.pipeline import Reading
from livefit_worker.runtime import publisher
from livefit_worker.runtime.checkpoint import Checkpoint
from livefit_worker.runtime.context import WorkerContext
from livefit_worker.runtime.input import PIECES_AHEAD, Decoded, InputQueue
from livefit_worker.runtime.monitor import Monitor
from livefit_worker.runtime.output import Output
from livefit_worker.runtime.state import describe
from livefit_worker.runtime.tasks import TaskManager
from livefit_worker.runtime.time_order import TimeOrder
from livefit_worker.runtime.trial import Probation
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
    """Fetches records, hands each partition's to its task, and decides when to commit."""

    def __init__(self, context: WorkerContext, output: Output) -> None:
        self._context, self._output = context, output
        self._manager = manager = TaskManager(context, output)
        self._checkpoint = Checkpoint(context, manager, output)
        self._decoders = [RecordDecoder(f, context.registry) for f in manager.pipeline.fields]
        self._monitor = Monitor(context.health, manager.engine, self._decoders)
        self._probation = Probation(context, manager)
        self._assignment: Assignment | None = None
        self._polled = self._chores_done = time.monotonic()
        self._busy: set[int] = set()

    def serve(self) -> bool:
        """True once the worker's job is done."""
        try:
            while (queue := self._rebalance()) is not None:
                order = TimeOrder(self._context.definition, queue, self._manager.progress)
                with contextlib.closing(queue):
                    while not (self._is_done or self._context.group.must_rejoin):
                        self._turn(queue, order)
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

    def _turn(self, queue: InputQueue, order: TimeOrder) -> None:
        """On a live stream: fetch, process it all, commit. In a backlog, the three overlap."""
        context, checkpoint = self._context, self._checkpoint
        if queue.has_backlog and len(queue) <= PIECES_AHEAD:
            has_work = len(queue) or order.is_ready
            queue.poll(0 if has_work else LIVE_INTERVAL_S, checkpoint.budget.step, order.held)
        elif not (len(queue) or order.is_ready):
            self._output.await_commit()
            time.sleep(max(self._polled + LIVE_INTERVAL_S - time.monotonic(), 0))
            self._polled = time.monotonic()
            queue.poll(IDLE_POLL_S, checkpoint.budget.step, order.held)
        if context.has_lost_its_state.is_set():
            checkpoint.verify_topics()
        order.note_lag()
        self._manager.remote.follow(order.time if order.is_behind else math.inf)
        try:
            if pieces := self._next_pieces(queue, order):
                self._process(pieces, order)
            elif self._has_remote_shards(None) and not order.is_behind:
                self._manager.hide(())
        except RegistryDownError as error:
            context.health.raise_alarm("registry", f"{error}: trying again")
            context.group.stay()
            context.stop.wait(REGISTRY_RETRY_S)

        waited_s = time.monotonic() - checkpoint.begun_at
        is_time = waited_s >= max(
            BACKLOG_COMMIT_INTERVAL_S, checkpoint.took_s / COMMIT_SHARE
        ) or not (queue.has_backlog or len(queue) or order)
        if checkpoint.budget.is_spent or (is_time and checkpoint.is_wanted):
            self._output.await_commit()
            checkpoint.commit(publisher.BEHIND if queue.has_backlog else publisher.LIVE)
        elif waited_s > RECOVERED_S:
            context.health.failing_since = None
        if (
            context.definition.labels_topic
            and time.monotonic() - self._chores_done >= CHORE_INTERVAL_S
        ):
            self._look_after_joins(queue, order)
        self._monitor.report()

    def _next_pieces(
        self, queue: InputQueue, order: TimeOrder
    ) -> list[tuple[Decoded, Floats | None]]:
        """With their times, if they must be taken in the order of those."""
        manager = self._manager
        if len(queue) and not order.is_ready:
            if not self._probation.admits((decoded := queue.peek()).batches):
                return []
            manager.tasks[decoded.partition].note_keys(queue.take(), manager.count)
            self._context.health.clear_alarm("registry")
            order.must_wait = manager.may_span(order.unread | queue.waiting)
            self._context.group.share_fetches(len(manager.tasks) if order.must_wait else 1)
            if not (order.must_wait or order):
                return [(decoded, None)]
            order.add(decoded)
        most = self._checkpoint.budget.merged_step(len(manager.tasks))
        return [*order.take(most, manager.remote.times)] if order.is_ready else []

    def _process(self, pieces: list[tuple[Decoded, Floats | None]], order: TimeOrder) -> None:
        manager, readings = self._manager, list[tuple[Decoded, Reading]]()
        keys = pl.concat([manager.tasks[piece.partition].keys_of(piece) for piece, _ in pieces])
        if not self._has_remote_shards(keys):
            return  # for a stop or a rebalance, after which these are fetched again
        manager.hide(order.ahead(manager.remote.times) if pieces[0][1] is not None else ())
        for piece, times in pieces:
            task = manager.tasks[piece.partition]
            self._checkpoint.budget.spend(sum(len(records or ()) for records in piece.fetched))
            self._busy.add(task.partition)
            if reading := task.read(piece):
                readings.append((piece, reading))
                reading.part.others_watermark = manager.others_watermark(task.partition)
                if times is not None and not reading.part.published:
                    reading.part.times = times
                if times is not None and np.isfinite(times[-1]):
                    task.progress.time = float(times[-1])
        outcomes = manager.pipeline.run([reading for _, reading in readings])
        for (piece, _), outcome in zip(readings, outcomes, strict=True):
            (task := manager.tasks[piece.partition]).process(piece, outcome)
            manager.publisher.note_changes()
            self._monitor.observe(piece, outcome, has_learnt=task.progress.learnt > 0)
            if outcome.settled.matched:  # a key gets its shard by a label, which does not name it
                manager.remote.load_for(task.shards)
        manager.remote.let_go(keys)

    def _has_remote_shards(self, keys: pl.Series | None) -> bool:
        """Get what other workers have of these keys. False when that was cut short."""
        if not self._manager.remote.is_behind(keys):
            return True
        if self._checkpoint.budget.is_in_use:  # or the wait might outlast the transaction
            self._checkpoint.commit()
        return self._manager.remote.catch_up(keys)

    def _look_after_joins(self, queue: InputQueue, order: TimeOrder) -> None:
        idle_s = min(time.monotonic() - self._chores_done, 2 * CHORE_INTERVAL_S)
        for partition in filter(
            queue.is_idle, self._manager.tasks.keys() - self._busy if not order else ()
        ):
            self._manager.tasks[partition].wait(idle_s)
        self._chores_done, self._busy = time.monotonic(), set()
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
