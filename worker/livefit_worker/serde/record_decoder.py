"""Kafka records to columns: their values' fields, their keys and their timestamps."""

from dataclasses import replace

import numpy as np

from livefit_worker.columns.batch import Batch
from livefit_worker.columns.binary import NULL
from livefit_worker.columns.records import Records
from livefit_worker.serde.decoder import Decoder
from livefit_worker.serde.message_keys import KeyReader
from livefit_worker.serde.registry import Registry
from livefit_worker.settings.fields import MESSAGE_KEY, MESSAGE_TIME, Fields

MAX_MESSAGE_KEY_BYTES = 10_000
"""Outputs repeat the input's key, and must still fit their topics."""


def without_tombstones(records: Records) -> Records:
    is_kept = records.values.lengths != NULL
    return records if is_kept.all() else records.take(np.flatnonzero(is_kept))


class RecordDecoder(Decoder):
    """Decodes whole Kafka records, so their keys and timestamps too."""

    def __init__(self, fields: Fields, registry: Registry) -> None:
        super().__init__(fields, registry)
        self._keys = (
            KeyReader(self.schemas, fields.key_format) if MESSAGE_KEY in fields.names else None
        )

    def decode_records(self, records: Records, partition: int | np.ndarray) -> Batch:
        """There must be no tombstone among them."""
        batch, limit = self.decode(records.values), MAX_MESSAGE_KEY_BYTES
        for index in np.flatnonzero(records.keys.lengths > limit).tolist():
            batch.rejects[index] = f"the message key is longer than {limit:,} bytes"
        batch.rejects |= records.unreadable
        if self._keys:
            batch.columns[MESSAGE_KEY] = self._keys.read(records.keys, batch.rejects)
        batch.columns[MESSAGE_TIME] = records.timestamps.view("M8[ms]")
        origins = {"partition": np.full(len(records), partition), "offset": records.offsets}
        return replace(batch, origins=origins, message_key=records.keys.item)
