"""Giving each assigned partition a task, and closing those of partitions that are revoked."""

import logging
import math
import time
from collections.abc import Collection

from kafka import TopicPartition

from livefit.parts import UNPLACED, Key
from livefit_worker.kafka.cluster import EARLIEST, LATEST
from livefit_worker.kafka.reader import Reader
from livefit_worker.kafka.topics import input_partitions
from livefit_worker.pipeline import Pipeline
from livefit_worker.runtime import gaps
from livefit_worker.runtime.context import WorkerContext
from livefit_worker.runtime.output import Output
from livefit_worker.runtime.placement import may_share_keys
from livefit_worker.runtime.publisher import Publisher
from livefit_worker.runtime.remote import Remote, state_ends
from livefit_worker.runtime.restorer import Restorer
from livefit_worker.runtime.state import Position, Progress, positions
from livefit_worker.runtime.task import Task

log = logging.getLogger(__name__)

BOUNDS_INTERVAL_S = 0.1


class TaskManager:
    """A worker's tasks. They share one engine, so a key on two of its partitions is one model."""

    def __init__(self, context: WorkerContext, output: Output) -> None:
        self._context, self._output, definition = context, output, context.definition
        self.pipeline = Pipeline(definition.model, context.settings, bool(definition.labels_topic))
        self.engine, self.publisher = self.pipeline.engine, Publisher(self.pipeline.engine, output)
        self.tasks: dict[int, Task] = {}
        self.remote = Remote(context, self.engine, {}, 0, self)
        self.count, self.topic_ids = 0, dict[str, str]()  # of the input's partitions, and topics
        self.can_relearn = False
        """Whether the input keeps its records, and nothing but they decide what is learnt."""
        self._bounds: list[dict[TopicPartition, int]] = []
        self._bounds_asked = -math.inf

    @property
    def progress(self) -> dict[int, Progress]:
        return {partition: task.progress for partition, task in self.tasks.items()}

    @property
    def positions(self) -> dict[TopicPartition, Position]:
        return positions(self._context.definition.topics, self.progress)

    @property
    def may_mix_partitions(self) -> bool:
        """Whether one shard may learn several partitions' rows.

        Joins, loaded models and expiry all go by the partition that a row came on.
        """
        definition = self._context.definition
        return not (
            definition.labels_topic or definition.has_unplaced or definition.model.expire_keys
        )

    def assign(self, partitions: list[int]) -> bool:
        """Make these the worker's partitions. False when a stop or a rebalance cut that short."""
        context, definition = self._context, self._context.definition
        ends = state_ends(context)  # before any other worker can have got ahead
        self._describe_input()
        self.remote.close()
        for partition in self.tasks.keys() - partitions:
            self.tasks.pop(partition).close()
        self.engine.keep_only(self.tasks.keys())
        if not self._restore([p for p in partitions if p not in self.tasks]):
            return False
        self.topic_ids = context.cluster.topic_ids(definition.topics)
        for partition in gaps.cross(context, self.positions, self.topic_ids):
            self.tasks[partition].require_snapshot()
        self.remote = Remote(context, self.engine, self.progress, self.count, self, ends)
        for partition in self.tasks.keys() - self.remote.committed.keys():
            self.tasks[partition].require_snapshot()  # or the others must follow it to the last
        found = (f"{p}@{done.offset}" for p, done in sorted(self.progress.items()))
        log.info("reading partitions: %s", ", ".join(found) or "none")
        return self.remote.catch_up()

    def may_span(self, unread: Collection[int]) -> bool:
        """Whether a key may be on two partitions, as far as is known of those that have records."""
        if self.count == 1 or self._context.definition.model.order_dependence:
            return False
        placements = {p: done.placement for p, done in self.remote.progress.items()}
        placements.pop(UNPLACED, None)
        return any(placements[p] is None for p in unread) or may_share_keys(*placements.values())

    def hide(self, partitions: Collection[int]) -> None:
        """Predict without these partitions, which are ahead in time."""
        self.republish(self.engine.hide(set(partitions)))

    def republish(self, keys: list[Key]) -> None:
        self.publisher.mark(keys, (task.shards for task in self.tasks.values()))

    def keys_in_question(self) -> list[Key]:
        """Those that matter here without a shard: a label may come, or a withdrawal may be due."""
        return list(self.publisher.dropped.union(*(t.waiting_keys() for t in self.tasks.values())))

    def others_watermark(self, partition: int) -> float:
        """The least watermark of the other partitions that have unread records, if keys expire."""
        cluster, definition = self._context.cluster, self._context.definition
        if self.count == 1 or not definition.model.expire_keys or definition.model.order_dependence:
            return math.inf
        if time.monotonic() - self._bounds_asked > BOUNDS_INTERVAL_S:
            tps = [TopicPartition(definition.topic, p) for p in range(self.count)]
            self._bounds = [cluster.list_offsets(tps, at) for at in (EARLIEST, LATEST)]
            self._bounds_asked = time.monotonic()
        (firsts, ends), progress, ticks = self._bounds, self.remote.progress, [math.inf]
        for tp, end in ends.items():
            done = progress.get(tp.partition) or Progress(offset=definition.start(tp, firsts[tp]))
            if tp.partition != partition and done.offset < end:
                ticks.append(-math.inf if done.watermark.tick is None else done.watermark.tick)
        return min(ticks)

    def _describe_input(self) -> None:
        cluster, definition = self._context.cluster, self._context.definition
        count = len(input_partitions(cluster, *definition.topics))
        if 0 < self.count < count:
            log.warning("%s now has %d partitions, so keys may move", definition.topic, count)
        self.count = count
        definition.model.require_one_order(count)
        policy = cluster.topic_config(definition.topic).get("cleanup.policy", "compact")
        self.can_relearn = not (
            "compact" in policy or definition.model.expire_keys or definition.labels_topic
        )

    def _restore(self, partitions: list[int]) -> bool:
        context, restorer = self._context, Restorer(self.engine, set(partitions))
        if not self._read(restorer, context.state_partitions(partitions)):
            return False
        restorer.load()
        if any(
            p.saved_offset is not None and not p.has_own_schemas for p in restorer.progress.values()
        ):
            rest = set(context.outputs[context.names.state].partitions)
            if not self._read(
                restorer, list(rest.difference(context.state_partitions(partitions)))
            ):
                return False
        self._output.chunk_counts |= restorer.chunk_counts
        for partition in partitions:
            task = self.tasks[partition] = Task(context, self.pipeline, self._output, partition)
            task.restore(restorer, self.count)
            # A crash may have come between a model's last commit and its coefficients.
            shared_only = task.progress.is_published
            self.publisher.note_changes(task.shards.mark_unpublished(shared_only=shared_only))
        return True

    def _read(self, restorer: Restorer, tps: list[TopicPartition]) -> bool:
        """Read all the state that is or may yet be committed, so wait for open transactions."""
        if tps:
            with Reader(self._context.cluster, tps) as reader:
                while not reader.caught_up:
                    for _, records in reader.poll():
                        restorer.read(records)
                    restorer.load_early()
                    if not self._context.keep_waiting():
                        return False
        return True
