"""Records in, outcomes and state out: all that one owner of partitions has yet to commit."""

import itertools
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from livefit.errors import gist
from livefit.joining.join import Settled
from livefit.learning.saving import HEAD, Changes, shard_bytes
from livefit.learning.store import UNPLACED
from livefit.reports.tables import printable
from livefit_worker.batch import Batch
from livefit_worker.decoding.messages import RecordDecoder, without_tombstones
from livefit_worker.decoding.registry import Registry
from livefit_worker.kafka import state
from livefit_worker.kafka.field_watch import FieldWatch
from livefit_worker.kafka.intake import Decoded
from livefit_worker.kafka.outbox import Outbox
from livefit_worker.kafka.publishing import Publisher
from livefit_worker.kafka.snapshots import Arrears
from livefit_worker.kafka.vitals import Vitals
from livefit_worker.messages import Receipt
from livefit_worker.pipeline import ARRIVAL, Pipeline
from livefit_worker.records import Records

log = logging.getLogger(__name__)

MAX_WARNINGS = 20
SHARDS_PER_COMMIT = 20_000
"""Past this, snapshots that can wait do, so that a transaction does not time out."""


class Ledger:
    def __init__(
        self,
        definition: state.Definition,
        pipeline: Pipeline,
        registry: Registry,
        outbox: Outbox,
        vitals: Vitals,
    ) -> None:
        self._definition = definition
        self._pipeline, self._registry, self._outbox = pipeline, registry, outbox
        self._decoders = [RecordDecoder(fields, registry) for fields in pipeline.fields]
        self._models = pipeline.models
        self.publisher = Publisher(self._models, outbox)
        formula, has_join = self._models.design.formula, bool(definition.labels_topic)
        self.field_watch = FieldWatch(formula, self._decoders[0], vitals, has_join)
        self.progress: dict[int, state.Progress] = {}
        self.can_relearn = False
        """Whether the input keeps its records, and nothing but they decide what is learnt."""
        self._uncommitted: set[int] = set()
        self._arrears: dict[int, Arrears] = {}
        self._owed: dict[int, list[Changes]] = defaultdict(list)
        self._stored_schemas: set[int] = set()
        self._warned: set[str] = set()

    @property
    def has_uncommitted(self) -> bool:
        return bool(self._uncommitted)

    @property
    def has_news(self) -> bool:
        return (
            self.has_uncommitted or self.publisher.is_due or any(map(self._is_due, self._arrears))
        )

    @property
    def unsaved(self) -> list[int]:
        return list(self._arrears)

    @property
    def most_snapshot_bytes(self) -> int:
        store = self._models.store
        return shard_bytes(store) * sum(len(store.slots[partition]) for partition in self.progress)

    def owe(self, partition: int, changes: Changes) -> None:
        """Have the next commit store shards that were learnt again."""
        self._owed[partition].append(changes)
        self.touch(partition)

    def touch(self, partition: int) -> None:
        """Have the next commit store this partition's progress, and all that has changed."""
        self._note(partition).is_repeatable = False

    def decode(self, partition: int, fetched: list[Records | None]) -> Decoded:
        """The records of each of the topics. This changes nothing, so any thread may do it."""
        kept = [records and without_tombstones(records) for records in fetched]
        batches = [
            decoder.decode_records(records, partition) if records else None
            for decoder, records in zip(self._decoders, kept, strict=True)
        ]
        return Decoded(partition, fetched, kept, batches)

    def handle(self, decoded: Decoded) -> None:
        partition, fetched, kept, batches = decoded
        progress, arrears = self.progress[partition], self._note(partition)
        for position, records, left in zip(progress.positions, fetched, kept, strict=True):
            if records is not None:
                position.offset = records.next_offset
                if records.leader_epoch >= 0:
                    position.leader_epoch = records.leader_epoch
                progress.tombstones += len(records) - len(left or ())
        if not any(batches):
            return
        units = dict(self._models.time_units.settled)

        if progress.labels:
            rows, labels = map(_timed, batches, kept)
            outcome = self._pipeline.step_joined(rows, labels, partition)
            self._settle(partition, outcome.settled)
        else:
            assert batches[0]
            outcome = self._pipeline.step(batches[0], partition)
        progress.learnt += outcome.learnt
        progress.rows += outcome.learnt
        progress.unlearnt = Counter(progress.unlearnt) + outcome.unlearnt
        self.publisher.note_learning()
        if (rows := batches[0]) and (records := kept[0]):
            progress.predictions += len(outcome.accepted)
            progress.statuses = Counter(progress.statuses) + outcome.statuses
            self.field_watch.note(partition, outcome, records.values)
            self._outbox.send_predictions(partition, outcome, records.keys)
            faults = outcome.faults.items()
            self._reject(partition, 0, [(Receipt.of(rows, index), why) for index, why in faults])
            arrears.add(len(records), int(records.values.lengths.sum()), outcome.is_repeatable)
        if units != self._models.time_units.settled:  # earlier rows were read without it
            self.touch(partition)
        if not progress.learnt:
            self._warn_once(filter(None, (decoder.absent_field() for decoder in self._decoders)))

    def wait(self, partition: int, seconds: float) -> None:
        """Let time pass for a join to which nothing comes."""
        settled = self._pipeline.join(partition).wait(seconds)
        if settled.refused or settled.unlabelled:
            self.touch(partition)
            self._settle(partition, settled)

    def commit(
        self,
        generation: Any,
        then: Callable[[dict[int, state.Progress]], None],
        publishing_pace: float,
        verify: Callable[[], None],
    ) -> None:
        """Start to commit all that was handled. `verify` may stop it, and `then` is told of it."""
        due, shards = [], 0
        for partition in list(filter(self._is_due, self._arrears)):
            may_wait = self.can_relearn and self._arrears[partition].is_repeatable
            if not (may_wait and shards > SHARDS_PER_COMMIT):
                due.append(partition)
                shards += min(
                    self._arrears[partition].records, len(self._models.store.slots[partition])
                )
                self._save(partition)
        self.publisher.send(publishing_pace)
        for partition in self._uncommitted.union(due):
            self._send_progress(partition)
        self._uncommitted.clear()
        committed = self.copy_progress()
        self._outbox.commit(
            self._definition.offsets(committed), generation, lambda: then(committed), verify
        )

    def copy_progress(self) -> dict[int, state.Progress]:
        return {p: done.model_copy(deep=bool(done.labels)) for p, done in self.progress.items()}

    def _note(self, partition: int) -> Arrears:
        self._uncommitted.add(partition)
        return self._arrears.setdefault(partition, Arrears(self.progress[partition].offset))

    def _is_due(self, partition: int) -> bool:
        store = self._models.store
        shards = len(store.slots[partition])
        return not self.can_relearn or self._arrears[partition].is_due(shards, shard_bytes(store))

    def _save(self, partition: int) -> None:
        del self._arrears[partition]
        for changes in itertools.chain(
            self._owed.pop(partition, ()), self._models.take_changes(partition)
        ):
            self._outbox.send_parts(state.SHARD, partition, changes)
            if gone := [key for (key, part), data in changes.items() if part == HEAD and not data]:
                self.publisher.note_dropped(gone, self.progress)
                if self._definition.has_unplaced:  # or a restore would bring the loaded model back
                    self._outbox.send_parts(state.SHARD, UNPLACED, {(k, HEAD): None for k in gone})
                    self._outbox.send_progress(UNPLACED, state.Progress(offset=0))
        self.progress[partition].rows = self._models.rows_learnt(partition)
        if labels := self.progress[partition].labels:
            join = self._pipeline.join(partition)
            journal: Changes = {
                (None, part): data for part, data in join.journal.take_changes().items()
            }
            self._outbox.send_parts(state.JOIN, partition, journal)
            labels.waiting_rows, labels.waiting_labels = len(join.rows), len(join.labels)

    def _send_progress(self, partition: int) -> None:
        progress, arrears = self.progress[partition], self._arrears.get(partition)
        if new := set(self._registry.known) - self._stored_schemas:
            known = self._registry.known
            schemas: Changes = {(None, id_): json.dumps(known[id_]).encode() for id_ in new}
            self._outbox.send_parts(state.SCHEMA, partition, schemas)
            self._stored_schemas |= new
        progress.saved_offset = arrears.offset if arrears else None
        progress.time_units = dict(self._models.time_units.settled)
        progress.key_format = self._definition.model.key_format
        progress.is_published = self.publisher.is_done
        self._outbox.send_progress(partition, progress)

    def _settle(self, partition: int, settled: Settled) -> None:
        labels = self.progress[partition].labels
        assert labels
        labels.matched += settled.matched
        labels.unlabelled += settled.unlabelled
        self._reject(partition, 1, [(Receipt.unpack(data), why) for data, why in settled.refused])
        if settled.crowded_out:
            self._warn_once(["too many rows wait, and the oldest go unlearnt: raise --max-pending"])

    def _reject(self, partition: int, side: int, rejects: list[tuple[Receipt, str]]) -> None:
        if rejects:
            self.progress[partition].rejects += len(rejects)
            self._outbox.send_rejects(partition, self._definition.topics[side], rejects)
            reasons = dict.fromkeys(reason for _, reason in rejects)
            self._warn_once(f"{reason}: see {self._outbox.names.rejects}" for reason in reasons)

    def _warn_once(self, messages: Iterable[str]) -> None:
        for message in messages:
            if gist(message) not in self._warned and len(self._warned) < MAX_WARNINGS:
                self._warned.add(gist(message))
                log.warning("%s", printable(message))


def _timed(batch: Batch | None, records: Records | None) -> Batch | None:
    if batch and records:
        batch.columns[ARRIVAL] = records.timestamps / 1000
    return batch
