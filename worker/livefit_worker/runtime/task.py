"""One input partition, with the shards that are stored beside its offset."""

import json
import math
from functools import partial

from kafka import TopicPartition

from livefit.engine import Settled
from livefit.parts import HEAD, UNPLACED, Changes, Key
from livefit_worker.columns.batch import Batch
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.kafka.cluster import EARLIEST
from livefit_worker.messages import DeadLetter
from livefit_worker.pipeline import ARRIVAL, Outcome, Pipeline, Reading, sent_times
from livefit_worker.runtime import changelog, gaps, placement
from livefit_worker.runtime.context import WorkerContext
from livefit_worker.runtime.output import Output
from livefit_worker.runtime.piece import Piece, Side
from livefit_worker.runtime.recovery import recover
from livefit_worker.runtime.restorer import Restorer
from livefit_worker.runtime.snapshots import SnapshotLag
from livefit_worker.runtime.state import Labels, Progress
from livefit_worker.settings.fields import MESSAGE_KEY


class Task:
    """Owns one partition's shards, its join and its progress, from assignment to revocation.

        restore ──▶ read ──▶ process ──▶ snapshot ──▶ close
                     ▲          │           │
                     └──────────┴───────────┘

    The engine runs between `read` and `process`, on the records of all tasks together.
    Every checkpoint stores the progress. The snapshot of the shards may lag behind it.
    """

    def __init__(
        self, context: WorkerContext, pipeline: Pipeline, output: Output, partition: int
    ) -> None:
        self._context, self._pipeline, self._output = context, pipeline, output
        self.partition, self.shards = partition, pipeline.engine.partition(partition)
        self.progress = Progress(offset=0)
        self.lag: SnapshotLag | None = None
        """What has been processed since the last snapshot, if anything has."""
        self.is_uncommitted = False
        self._stored_schemas: set[int] = set()

    def restore(self, restorer: Restorer, count: int) -> None:
        """Carry on from what the restorer has loaded. The topic has `count` partitions."""
        context, partition = self._context, self.partition
        stored = restorer.progress.get(partition)
        progress = self.progress = restorer.progress[partition] = stored or self._first_progress()
        # A new partition is stored at once, so that a gap is noticed though nothing has been read.
        if stored is None or progress.saved_offset is not None:
            self.require_snapshot()
        accept = partial(gaps.accept, context, "with the rows that it has")
        recover(
            context.cluster,
            context.definition,
            self._pipeline,
            restorer,
            partition,
            accept,
            context.keep_waiting,
        )
        if topic := context.definition.labels_topic:
            labels = progress.labels = progress.labels or Labels(offset=self._start(topic))
            join = self._pipeline.join(partition)
            join.changelog.load(restorer.joins.pop(partition, {}))
            join.watermark = labels.watermark
            if (len(join.rows), len(join.labels)) != (labels.waiting_rows, labels.waiting_labels):
                raise changelog.damaged(
                    f"partition {partition} lacks rows or labels that were waiting"
                )
        # Loaded shards and those of format 2 come without their placement.
        if progress.placement is None and (keys := self.shards.slots.keys() | self.waiting_keys()):
            texts = BinaryArray.of([(key or "").encode() for key in keys])
            progress.placement = placement.narrowed(None, texts, partition, count) or []

    def waiting_keys(self) -> set[Key]:
        """Of the rows that wait for their labels."""
        return self._pipeline.join(self.partition).waiting_keys() if self.progress.labels else set()

    def note_keys(self, piece: Piece, count: int) -> None:
        """Check where the next records' keys belong."""
        model, progress, partition = self._context.definition.model, self.progress, self.partition
        if (labels := progress.labels) and count > 1:
            labels.partitioners = [
                placement.fitting_partitioners(known, side.fetched.keys, partition, count)
                if side.fetched
                else known
                for known, side in zip(labels.partitioners, piece.sides, strict=True)
            ]
        if not (records := piece.rows.kept) or progress.placement == []:
            return
        if model.key is None or model.pool:  # every worker needs all of the pool
            progress.placement = []
        else:
            keys = piece.keys(model.key)
            keys = keys[firsts := keys.arg_unique().to_numpy()]
            is_own = model.key == MESSAGE_KEY
            sent = records.keys.take(firsts) if is_own else BinaryArray.of_arrow(keys.to_arrow())
            spelling = placement.spelling_of(sent, model.key_format) if is_own else "text"
            progress.placement = placement.narrowed(
                progress.placement, sent, partition, count, spelling
            )

    def read(self, piece: Piece) -> Reading | None:
        """Move on past the next records, and read them for the pipeline."""
        progress, pipeline = self.progress, self._pipeline
        self._note_change()
        for position, (records, kept, _) in zip(progress.positions, piece.sides, strict=True):
            if records is not None:
                position.offset = records.next_offset
                if records.leader_epoch >= 0:
                    position.leader_epoch = records.leader_epoch
                progress.tombstones += len(records) - len(kept or ())
        if not len(piece):
            return None
        units = dict(pipeline.engine.time_units.settled)
        if progress.labels:
            rows, labels = map(_timed, piece.sides)
            reading = pipeline.read_joined(rows, labels, self.partition)
        else:
            assert piece.rows.batch
            reading = pipeline.read(piece.rows.batch, self.partition)
        if units != pipeline.engine.time_units.settled:  # earlier rows were read without it
            self.require_snapshot()
        self._reach(piece.last_time)
        if not progress.labels:  # a join gives its own
            reading.part.times = piece.times
        return reading

    def note_combined(self, other: Task, time: float) -> None:
        """The shards have learnt that task's latest rows too, so the two must commit together."""
        progress = self.progress
        # A new dictionary, since a shallow copy of the progress may be on its way to a commit.
        progress.combined = progress.combined | {other.partition: other.progress.offset}
        progress.placement = []  # no rule puts those keys here, so other workers must follow it
        self._reach(max(time, progress.time or time))
        self.require_snapshot()
        other.require_snapshot()

    def process(self, piece: Piece, outcome: Outcome) -> None:
        """Count what became of those records, and send their rejects."""
        if self.progress.labels:
            self._settle(outcome.settled)
        self.progress.add(outcome)
        self.progress.rows += outcome.learnt
        if (rows := piece.rows.batch) and (records := piece.rows.kept):
            self._reject(0, [(DeadLetter.of(rows, i), why) for i, why in outcome.rejects.items()])
            size = int(records.values.lengths.sum())
            self._note_change().add(len(records), size, outcome.is_repeatable)

    def wait(self, seconds: float) -> None:
        """Let time pass for a join to which nothing comes."""
        settled = self._pipeline.join(self.partition).wait(seconds)
        if settled.refused or settled.unlabelled:
            self.require_snapshot()
            self._settle(settled)

    def require_snapshot(self) -> None:
        """Have the next checkpoint store the progress and all that has changed."""
        self._note_change().is_repeatable = False

    def snapshot(self) -> list[Key]:
        """Send all changes to the state topic. Returns the keys whose shards were deleted."""
        output, deleted, self.lag, self.is_uncommitted = self._output, list[Key](), None, True
        for changes in self.shards.changes():
            output.send_parts(changelog.SHARD, self.partition, changes)
            deleted += (key for (key, part), data in changes.items() if part == HEAD and not data)
        if deleted and self._context.definition.has_unplaced:  # or a loaded model would come back
            output.send_parts(changelog.SHARD, UNPLACED, {(key, HEAD): None for key in deleted})
            output.send_progress(UNPLACED, Progress(offset=0))
        self.progress.rows = self.shards.rows_learnt()
        if labels := self.progress.labels:
            join = self._pipeline.join(self.partition)
            parts: Changes = {(None, n): data for n, data in join.changelog.take_changes().items()}
            output.send_parts(changelog.JOIN, self.partition, parts)
            labels.waiting_rows, labels.waiting_labels = len(join.rows), len(join.labels)
        return deleted

    def store_progress(self, is_published: bool) -> None:
        progress, known = self.progress, dict(self._context.registry.known)
        if new := known.keys() - self._stored_schemas:
            schemas: Changes = {(None, id_): json.dumps(known[id_]).encode() for id_ in new}
            self._output.send_parts(changelog.SCHEMA, self.partition, schemas)
            self._stored_schemas |= new
        progress.saved_offset = self.lag.offset if self.lag else None
        progress.time_units = dict(self._pipeline.engine.time_units.settled)
        progress.key_format = self._context.definition.model.key_format
        progress.is_published, self.is_uncommitted = is_published, False
        self._output.send_progress(self.partition, progress)

    def close(self) -> None:
        """Give up what the engine does not hold. All has been committed."""
        self._pipeline.joins.pop(self.partition, None)

    def _first_progress(self) -> Progress:
        context, start = self._context, self._start(self._context.definition.topic)
        tp = TopicPartition(context.definition.topic, self.partition)
        if context.cluster.group_offsets(context.names.group).get(tp, 0) > start:
            raise changelog.damaged(
                f"it lacks partition {self.partition}, which has committed offsets"
            )
        return Progress(offset=start)

    def _start(self, topic: str) -> int:
        tp = TopicPartition(topic, self.partition)
        return self._context.definition.start(
            tp, self._context.cluster.list_offsets([tp], EARLIEST)[tp]
        )

    def _reach(self, time: float) -> None:
        if math.isfinite(time):
            self.progress.time = time

    def _note_change(self) -> SnapshotLag:
        self.is_uncommitted, self.lag = True, self.lag or SnapshotLag(self.progress.offset)
        return self.lag

    def _settle(self, settled: Settled) -> None:
        self.progress.settle(settled)
        self.progress.rejects += len(settled.refused)
        self._reject(1, [(DeadLetter.unpack(data), why) for data, why in settled.refused])
        if settled.crowded_out:
            problem = "too many rows wait, and the oldest go unlearnt: raise --max-pending"
            self._context.health.warn_once(problem)

    def _reject(self, side: int, rejects: list[tuple[DeadLetter, str]]) -> None:
        if rejects:
            context = self._context
            self._output.send_rejects(self.partition, context.definition.topics[side], rejects)
            for reason in dict.fromkeys(reason for _, reason in rejects):
                context.health.warn_once(f"{reason}: see {context.names.rejects}")


def _timed(side: Side) -> Batch | None:
    _, records, batch = side
    if batch and records:
        batch.columns[ARRIVAL] = sent_times(records.timestamps)
    return batch
