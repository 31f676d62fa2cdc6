"""The partitions that a worker owns, and its copy of those that others own.

It follows the others' snapshots, so a partition that a rebalance brings is in memory already.
"""

import functools
import logging
import math
import time

import numpy as np
from kafka import TopicPartition
from kafka.errors import KafkaError

from livefit.errors import LivefitError
from livefit.learning.store import UNPLACED
from livefit_worker.kafka import gaps, state
from livefit_worker.kafka.cluster import EARLIEST, LATEST
from livefit_worker.kafka.intake import Intake
from livefit_worker.kafka.job import Job
from livefit_worker.kafka.ledger import Ledger
from livefit_worker.kafka.outbox import Outbox
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.relearning import Relearner
from livefit_worker.kafka.restoring import Restorer
from livefit_worker.kafka.topics import input_partitions
from livefit_worker.pipeline import Pipeline

log = logging.getLogger(__name__)

VERIFY_INTERVAL_S = 0.1
"""Less than it takes to delete a topic, make it again and fetch from it."""


class Holdings:
    def __init__(self, job: Job, outbox: Outbox, reader: Reader) -> None:
        self._job, self._outbox, self._reader = job, outbox, reader
        self.pipeline = Pipeline(
            job.definition.model, job.settings, bool(job.definition.labels_topic)
        )
        self.models = self.pipeline.models
        self.ledger = Ledger(job.definition, self.pipeline, job.registry, outbox, job.vitals)
        self._restorer = Restorer(self.models)
        self.all_progress = self._restorer.progress
        outbox.chunk_counts = self._restorer.chunk_counts
        self._relearner = Relearner(job.cluster, job.definition, self.models, self._restorer)
        self._state = job.outputs[job.names.state]
        self._state_ends: dict[int, int] = {}
        self._topic_ids: dict[str, str] = {}
        self._verified = -math.inf
        self.partitions = 0

    @property
    def has_others(self) -> bool:
        return len(self.ledger.progress) < self.partitions

    def prepare_to_release(self) -> None:
        """All has been saved and committed, and no other worker has these partitions yet."""
        self._state_ends = self._job.cluster.offsets(self._state.partitions, LATEST)
        self._reader.resume_at(self._state_ends)

    def keep_only(self, partitions: list[int]) -> None:
        self.ledger.field_watch.keep_only(partitions)
        for partition in self.ledger.progress.keys() - partitions:
            del self.ledger.progress[partition]
            self.ledger.publisher.leave(partition)
            self._restorer.follow(
                partition, self._state_ends[self._state.beside(partition).partition]
            )
            if join := self.pipeline.joins.pop(partition, None):
                self._restorer.journals[partition] = join.journal.as_parts()

    def catch_up(self, until_rebalance: bool = True) -> bool:
        """Read all the state that is or may yet be committed. False when it was interrupted."""
        job = self._job
        self._reader.move_ends()
        while not self._reader.caught_up:
            for _, records in self._reader.poll():
                self._restorer.read(records)
            job.group.stay()
            job.vitals.beat()
            if until_rebalance and (job.stop.is_set() or job.group.must_rejoin):
                return False
        self._load()
        return True

    def follow_others(self) -> None:
        if fetched := list(self._reader.poll(0)):
            for _, records in fetched:
                self._restorer.read(records)
            self._load()

    def take(self, partitions: list[int]) -> Intake:
        job, definition, model = self._job, self._job.definition, self._job.definition.model
        count = len(input_partitions(job.cluster, *definition.topics))
        if 0 < self.partitions < count:
            log.warning("%s now has %d partitions, so keys may move", definition.topic, count)
        self.partitions = count
        model.require_one_order(count)
        if count > 1 and not model.order_dependence:
            self.models.router.horizon = self._horizon
        is_compacted = "compact" in job.cluster.topic_config(definition.topic).get(
            "cleanup.policy", "compact"
        )
        self.ledger.can_relearn = not (is_compacted or model.expire_keys or definition.labels_topic)
        others = set(range(count)) - set(partitions)
        self._reader.pause(set(self._state.partitions) - set(map(self._state.beside, others)))

        places = [TopicPartition(topic, p) for topic in definition.topics for p in partitions]
        firsts, ends = (job.cluster.places(places, at) for at in (EARLIEST, LATEST))
        self._topic_ids = ids = job.cluster.topic_ids(definition.topics)
        intake = Intake(
            job.group,
            definition.topics,
            job.cluster.places(places, LATEST, stable=True),
            self.ledger.decode,
        )
        for partition in partitions:
            if partition not in self.ledger.progress:
                self._take_over(partition, firsts)
        positions = {
            TopicPartition(topic, partition): position
            for partition, done in self.ledger.progress.items()
            for topic, position in zip(definition.topics, done.positions, strict=True)
        }
        moved = self._moved_offsets(positions)
        for place, position in positions.items():
            topic_id = ids.get(place.topic, "")
            gap = gaps.gap_in_log(
                job.cluster, place, position, firsts[place], ends[place], topic_id
            )
            if not gap and place in moved:
                gap = gaps.moved_offset(position, min(moved[place], ends[place]))
            if gap:
                self._cross(gap, place, position)
            position.topic_id = topic_id
            intake.start(place, position.offset)
        found = (f"{p}@{done.offset}" for p, done in sorted(self.ledger.progress.items()))
        log.info("reading partitions: %s", ", ".join(found) or "none")
        return intake

    def verify_topics(self) -> None:
        """Before a commit. Records are fetched and sent by a name, which a new topic may have."""
        if time.monotonic() - self._verified >= VERIFY_INTERVAL_S:
            job, self._verified = self._job, time.monotonic()
            expected = self._topic_ids | {job.names.state: job.state_id}
            found = job.cluster.topic_ids(list(expected))
            for topic in (topic for topic in expected if found.get(topic) != expected[topic]):
                raise KafkaError(f"{topic} was deleted or made again")

    def _load(self) -> None:
        self.ledger.publisher.mark(self._restorer.load(), self.ledger.progress)

    def _take_over(self, partition: int, firsts: dict[TopicPartition, int]) -> None:
        job, definition, store = self._job, self._job.definition, self.models.store
        if is_new := partition not in self.all_progress:
            self._refuse_lost_state(partition)
        first = firsts[TopicPartition(definition.topic, partition)]
        fresh = state.Progress(offset=definition.starts.get(partition, first))
        progress = self.ledger.progress[partition] = self.all_progress.setdefault(partition, fresh)
        if is_new:  # so that a later gap is noticed, though nothing has been read
            self.ledger.touch(partition)
        if progress.saved_offset is not None:
            self.ledger.touch(partition)
        accept = functools.partial(self._accept, how="with the rows that it has")
        for changes in self._relearner.catch_up(partition, accept, job.group.stay):
            self.ledger.owe(partition, changes)
        self._restorer.take_over(partition)
        if definition.labels_topic:
            first = firsts[TopicPartition(definition.labels_topic, partition)]
            start = definition.label_starts.get(partition, first)
            labels = progress.labels = progress.labels or state.Labels(offset=start)
            join = self.pipeline.join(partition)
            join.journal.load(self._restorer.journals.pop(partition, {}))
            join.clock = labels.clock
            if (len(join.rows), len(join.labels)) != (labels.waiting_rows, labels.waiting_labels):
                raise state.damaged(f"partition {partition} lacks rows or labels that were waiting")

        # A crash may have come between a model's last commit and its coefficients.
        slots = store.slots_in(partition)
        if progress.is_published:
            slots = slots[store.shards.desks["next"][slots] != slots]
        unplaced = store.slots_in(UNPLACED) if partition == 0 else slots[:0]
        self.ledger.publisher.mark_slots(np.append(slots, unplaced))

    def _refuse_lost_state(self, partition: int) -> None:
        job, place = self._job, TopicPartition(self._job.definition.topic, partition)
        start = job.definition.starts.get(partition, job.cluster.places([place], EARLIEST)[place])
        if job.cluster.group_offsets(job.names.group).get(place, 0) > start:
            raise state.damaged(f"it lacks partition {partition}, which has committed offsets")

    def _moved_offsets(
        self, positions: dict[TopicPartition, state.Position]
    ) -> dict[TopicPartition, int]:
        """The group's offsets that someone has changed. They commit with the state's own."""
        job, committed = self._job, self._job.group.committed(list(positions))
        moved = {p: at for p, at in committed.items() if at != positions[p].offset}
        # A worker that has lost its partitions unawares sees the same, but only once.
        seen = {(place, positions[place].offset, at) for place, at in moved.items()}
        if not seen <= job.moved_offsets:
            job.moved_offsets = seen
            raise KafkaError(f"the offsets of {job.names.group} are not those of its models")
        return moved

    def _cross(self, gap: gaps.Gap, place: TopicPartition, position: state.Position) -> None:
        read = f"partition {place.partition} of {place.topic} was read to offset {position.offset}"
        self._accept(f"{read}, but {gap.cause}", f"from offset {gap.offset}")
        self.ledger.touch(place.partition)
        position.offset, position.leader_epoch = gap.offset, None

    def _accept(self, gap: str, how: str) -> None:
        if not self._job.settings.accept_gap:
            raise LivefitError(f"{gap}: --accept-gap carries on {how}")
        log.warning("%s: carrying on %s", gap, how)

    def _horizon(self, partition: int) -> float:
        """The slowest clock among the other partitions that have unread records."""
        cluster, definition, ticks = self._job.cluster, self._job.definition, [math.inf]
        others = [
            TopicPartition(definition.topic, p) for p in range(self.partitions) if p != partition
        ]
        firsts = cluster.offsets(others, EARLIEST) | definition.starts
        for other, end in cluster.offsets(others, LATEST).items():
            done = self.all_progress.get(other, state.Progress(offset=firsts[other]))
            if done.offset < end:
                ticks.append(-math.inf if done.clock.tick is None else done.clock.tick)
        return min(ticks)
