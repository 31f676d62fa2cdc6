"""Kafka records to columns: their values' fields, their keys and their timestamps."""

import json
from dataclasses import replace

import numpy as np
import polars as pl

from livefit.errors import LivefitError
from livefit.terms.values import Faults, label
from livefit_worker.batch import Batch
from livefit_worker.decoding.cells import text_column
from livefit_worker.decoding.decoder import Decoder
from livefit_worker.decoding.framing import HEADER_SIZE, UNFRAMED, unframe
from livefit_worker.decoding.registry import Registry
from livefit_worker.fields import MESSAGE_KEY, MESSAGE_TIME, Fields
from livefit_worker.records import Records
from livefit_worker.spans import NULL, Spans

MAX_MESSAGE_KEY_BYTES = 10_000
"""Outputs repeat the input's key, and must still fit their topics."""


def without_tombstones(records: Records) -> Records:
    is_kept = records.values.lengths != NULL
    return records if is_kept.all() else records.take(np.flatnonzero(is_kept))


class RecordDecoder(Decoder):
    def __init__(self, fields: Fields, registry: Registry) -> None:
        super().__init__(fields, registry)
        self._reads_keys = MESSAGE_KEY in fields.names

    def decode_records(self, records: Records, partition: int | np.ndarray) -> Batch:
        """There must be no tombstone among them."""
        batch, limit = self.decode(records.values), MAX_MESSAGE_KEY_BYTES
        for index in np.flatnonzero(records.keys.lengths > limit).tolist():
            batch.faults[index] = f"the message key is longer than {limit:,} bytes"
        batch.faults |= records.unreadable
        if self._reads_keys:
            batch.columns[MESSAGE_KEY] = self._keys(records.keys, batch.faults)
        batch.columns[MESSAGE_TIME] = records.timestamps.view("M8[ms]")
        origins = {"partition": np.full(len(records), partition), "offset": records.offsets}
        return replace(batch, origins=origins, message_key=records.keys.item)

    def _keys(self, keys: Spans, faults: Faults) -> pl.Series:
        """An Avro key is its value, or that of its one field."""
        ids = unframe(keys)[1]
        framed = np.flatnonzero(ids != UNFRAMED)
        in_avro = [id_ for id_ in np.unique(ids[framed]).tolist() if self.schemas[id_].avro]
        if not in_avro:
            return text_column(MESSAGE_KEY, keys, faults)
        framed, items = np.flatnonzero(np.isin(ids, in_avro)), keys.to_list()
        texts: dict[bytes, bytes] = {}
        for index in framed.tolist():
            try:
                if (key := items[index]) not in texts:
                    texts[key] = self._avro_key(key, int(ids[index]))
                items[index] = texts[key]
            except LivefitError as error:
                faults.setdefault(index, f"the message key is {error}")
        return text_column(MESSAGE_KEY, Spans.of(items), faults)

    def _avro_key(self, key: bytes, id_: int) -> bytes:
        value = self.schemas[id_].read(key[HEADER_SIZE:], key)
        if isinstance(value, dict) and len(value) == 1:
            [value] = value.values()
        if isinstance(value, dict | list):
            value = json.dumps(value, default=str)
        return (label(MESSAGE_KEY, value) or "").encode()
