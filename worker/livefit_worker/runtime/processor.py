"""One step: the next records go through the pipeline, and their outcomes to their tasks."""

import math

import polars as pl

from livefit_worker.pipeline import Outcome, Reading
from livefit_worker.runtime.checkpoint import Checkpoint
from livefit_worker.runtime.context import WorkerContext
from livefit_worker.runtime.input import InputQueue
from livefit_worker.runtime.monitor import Monitor
from livefit_worker.runtime.output import Output
from livefit_worker.runtime.piece import Piece
from livefit_worker.runtime.stand_ins import StandIns
from livefit_worker.runtime.task import Task
from livefit_worker.runtime.tasks import TaskManager
from livefit_worker.runtime.time_order import TimeOrder
from livefit_worker.runtime.trial import Probation


class Processor:
    """Processes what has been fetched for one assignment, in the order that its keys call for."""

    def __init__(
        self,
        context: WorkerContext,
        manager: TaskManager,
        checkpoint: Checkpoint,
        output: Output,
        monitor: Monitor,
        queue: InputQueue,
    ) -> None:
        self._context, self._manager, self._checkpoint = context, manager, checkpoint
        self._output, self._monitor, self._queue = output, monitor, queue
        self._probation = Probation(context, manager)
        self.order = TimeOrder(context.definition, queue, manager.progress)
        self._stand_ins = StandIns(context, manager, self.order)
        self.busy: set[int] = set()
        """The partitions that have had records since this was last cleared."""

    @property
    def has_work(self) -> bool:
        return bool(len(self._queue)) or self.order.is_ready

    def step(self) -> None:
        self._follow_others()
        if pieces := self._next_pieces():
            self._process(pieces)
        elif self._load_remote(None) and not self.order.is_behind:
            self._manager.hide(())

    def close(self) -> None:
        self._queue.close()
        self._stand_ins.close()

    def _follow_others(self) -> None:
        self.order.note_lag()
        if not self.order.is_behind:
            self._stand_ins.end_backlog()
            self._manager.remote.follow(math.inf)
        elif self._stand_ins.is_off:
            self._manager.remote.follow(self.order.time)

    def _next_pieces(self) -> list[Piece]:
        manager, queue, order = self._manager, self._queue, self.order
        if len(queue) and not order.is_ready:
            if not self._probation.admits([side.batch for side in queue.peek().sides]):
                return []
            piece = queue.take()
            manager.tasks[piece.partition].note_keys(piece, manager.count)
            self._context.health.clear_alarm("registry")
            order.must_wait = manager.may_span(order.unread | queue.waiting)
            self._context.group.share_fetches(len(manager.tasks) if order.must_wait else 1)
            if not (order.must_wait or order):
                self._stand_ins.give_up()
                return [piece]
            order.add(piece)
        if not (order.is_ready and self._prepare_stand_ins()):
            return []
        most = self._checkpoint.budget.merged_step(len(manager.tasks))
        return order.take(most, manager.remote.times, self._stand_ins.fetch())

    def _prepare_stand_ins(self) -> bool:
        """Start them if a backlog begins here. False when that was cut short."""
        if self.order.is_behind and self.order.must_wait and self._stand_ins.is_ready:
            self._manager.remote.freeze()  # at once, before another worker gets ahead
            if not self._load_remote(None):
                return False
            self._stand_ins.start()
        return True

    def _process(self, pieces: list[Piece]) -> None:
        manager, field = self._manager, self._context.definition.model.key
        own = [piece for piece in pieces if piece.partition in manager.tasks]
        others = [piece for piece in pieces if piece.partition not in manager.tasks]
        # 1. Have what the other workers had learnt by this time, and nothing later.
        columns = (piece.keys(field) for piece in (own if field else pieces))
        keys = pl.concat([pl.Series([], dtype=pl.String), *columns])
        if not self._load_remote(keys):
            return  # for a stop or a rebalance, after which these are fetched again
        is_ordered = pieces[0].times is not None
        manager.hide(self.order.ahead(manager.remote.times) if is_ordered else ())
        # 2. Read the records.
        self._checkpoint.budget.spend(sum(piece.size for piece in pieces))
        self.busy.update(piece.partition for piece in own)
        read = [(piece, reading) for piece in own if (reading := self._read(piece))]
        home = self._choose_home(read) if is_ordered else None
        # 3. Predict and learn.
        readings = [reading for _, reading in read]
        outcomes = manager.pipeline.run(readings, self._stand_ins.parts(others, keys))
        # 4. Send and count what came of them.
        step = [(piece, outcome) for (piece, _), outcome in zip(read, outcomes, strict=True)]
        self._output.send_predictions(step)
        for piece, outcome in step:
            self._finish(piece, outcome)
            if home and outcome.is_combined:
                home.note_combined(manager.tasks[piece.partition], piece.last_time)
        manager.remote.let_go(keys)

    def _read(self, piece: Piece) -> Reading | None:
        if reading := self._manager.tasks[piece.partition].read(piece):
            reading.part.others_watermark = self._manager.others_watermark(piece.partition)
        return reading

    def _choose_home(self, read: list[tuple[Piece, Reading]]) -> Task | None:
        """In a backlog, combine a key's rows in one shard, or each commit would store them all.

        That is safe because one transaction commits all of the worker's partitions.
        """
        if not (read and self.order.is_behind and self._manager.may_mix_partitions):
            return None
        if self._context.definition.model.added_learners:  # each shard's must be ready to go live
            return None
        home = self.order.home_for([piece for piece, _ in read])
        for piece, reading in read:
            reading.part.home = None if piece.partition == home else home
        return self._manager.tasks[home]

    def _finish(self, piece: Piece, outcome: Outcome) -> None:
        manager, task = self._manager, self._manager.tasks[piece.partition]
        task.process(piece, outcome)
        manager.publisher.note_changes()
        self._monitor.observe(piece, outcome, has_learnt=task.progress.learnt > 0)
        if outcome.settled.matched:  # a key gets its shard by a label, which does not name it
            manager.remote.load_for(task.shards)

    def _load_remote(self, keys: pl.Series | None) -> bool:
        """Get what other workers have of these keys. False when that was cut short."""
        if not self._manager.remote.is_behind(keys):
            return True
        if self._checkpoint.budget.is_in_use:  # or the wait might outlast the transaction
            self._checkpoint.commit()
        return self._manager.remote.catch_up(keys)
