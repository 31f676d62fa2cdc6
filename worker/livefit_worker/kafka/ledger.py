"""Records in, outcomes and state out: all that one owner of partitions has yet to commit."""

import itertools
import logging
from collections.abc import Iterable
from typing import Any

import numpy as np

from livefit.learning.saving import HEAD, Changes
from livefit.learning.store import UNPLACED, Key
from livefit.reports.tables import printable
from livefit_worker.batch import Batch
from livefit_worker.decoding.decoder import JsonDecoder, text_column
from livefit_worker.kafka import state
from livefit_worker.kafka.outbox import MAX_MESSAGE_KEY_BYTES, Outbox
from livefit_worker.kafka.topics import Names
from livefit_worker.kafka.unpack import Records
from livefit_worker.pipeline import Pipeline
from livefit_worker.settings import MESSAGE_KEY, MESSAGE_TIME
from livefit_worker.spans import NULL

log = logging.getLogger(__name__)

MAX_WARNINGS = 20


class Ledger:
    def __init__(self, definition: state.Definition, names: Names, outbox: Outbox) -> None:
        model, self._has_unplaced = definition.model, definition.has_unplaced
        self._names, self._outbox = names, outbox
        self._reads_message_key = MESSAGE_KEY in model.fields
        self._decoder = JsonDecoder(model)
        self._pipeline = Pipeline(model)
        self.models = self._pipeline.models
        self.progress: dict[int, state.Progress] = {}
        self._unsaved: set[int] = set()
        self._unpublished: dict[Key, None] = {}  # longest wait first
        self._warned: set[str] = set()

    @property
    def has_uncommitted(self) -> bool:
        return bool(self._unsaved)

    @property
    def has_unpublished(self) -> bool:
        return bool(self._unpublished)

    def advance(self, partition: int, offset: int) -> None:
        self.progress[partition].offset = offset
        self._unsaved.add(partition)

    def handle(self, partition: int, records: Records) -> None:
        self.advance(partition, records.next_offset)
        progress = self.progress[partition]
        is_tombstone = records.values.lengths == NULL
        if is_tombstone.any():
            progress.tombstones += int(is_tombstone.sum())
            records = records.where(~is_tombstone)
        if not len(records.offsets):
            return

        outcome = self._pipeline.step(self._decode(records), partition)
        progress.learnt += outcome.learnt
        progress.predictions += len(outcome.accepted)
        progress.rejects += len(outcome.faults)

        self._outbox.send_outcome(outcome, records, partition)
        self._warn_once(
            f"{reason}: see {self._names.rejects}" for reason in outcome.faults.values()
        )
        if not progress.learnt:
            self._warn_once(filter(None, [self._decoder.absent_field()]))

    def mark_unpublished(self, keys: Iterable[Key]) -> None:
        self._unpublished |= dict.fromkeys(keys)

    def commit(self, generation: Any, publish: int = 0) -> None:
        """Commit all that was handled, with the coefficients of up to `publish` models."""
        for partition in self._unsaved:
            self.mark_unpublished(self.save(partition))
        self._unsaved.clear()

        if keys := list(itertools.islice(self._unpublished, publish)):
            fits = self.models.fits(key for key in keys if key in self.models.store.leaders)
            self._outbox.send_coefficients([fit for fit in fits if fit.n])
            self._outbox.withdraw_coefficients(
                [k for k in keys if k not in self.models.store.leaders]
            )
            for key in keys:
                del self._unpublished[key]

        self._outbox.commit({p: done.offset for p, done in self.progress.items()}, generation)

    def save(self, partition: int) -> list[Key]:
        """Send a partition's state. Returns the keys of the models that changed."""
        progress, changes = self.progress[partition], self.models.take_changes(partition)
        progress.rows = self.models.rows_learnt(partition)
        self._outbox.send_state(partition, changes, progress)
        changed = [key for key, part in changes if part == HEAD]
        if gone := [key for key in changed if key not in self.models.store.leaders]:
            self._outbox.withdraw_coefficients(gone)
            if self._has_unplaced:  # or the next restore would bring the loaded model back
                loaded: Changes = {(key, HEAD): None for key in gone}
                self._outbox.send_state(UNPLACED, loaded, state.Progress(offset=0))
        return changed

    def _decode(self, records: Records) -> Batch:
        batch = self._decoder.decode(records.values)
        limit = MAX_MESSAGE_KEY_BYTES
        for index in np.flatnonzero(records.keys.lengths > limit).tolist():
            batch.faults[index] = f"the message key is longer than {limit:,} bytes"
        batch.faults |= records.unreadable
        if self._reads_message_key:
            batch.columns[MESSAGE_KEY] = text_column(MESSAGE_KEY, records.keys, batch.faults)
        batch.columns[MESSAGE_TIME] = records.timestamps.view("M8[ms]")
        return batch

    def _warn_once(self, messages: Iterable[str]) -> None:
        for message in set(messages) - self._warned:
            if len(self._warned) < MAX_WARNINGS:
                self._warned.add(message)
                log.warning("%s", printable(message))
