"""Messages to columns. Each is judged alone, so a bad one costs only itself."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from livefit.errors import LivefitError, no_such_field
from livefit.terms.values import Faults, flattened, label, number
from livefit_worker.batch import Batch
from livefit_worker.decoding import connect
from livefit_worker.decoding.cells import fill_from_table, flat_table, put
from livefit_worker.decoding.quick import QuickReader
from livefit_worker.decoding.registry import Registry
from livefit_worker.decoding.schemas import Schema, Schemas
from livefit_worker.fields import MESSAGE_KEY, MESSAGE_TIME, Fields
from livefit_worker.spans import Spans

MAX_MESSAGE_BYTES = 16 << 20
SAMPLE_SIZE = 100
"""How many messages are looked at to learn which fields a stream has."""


class Decoder:
    def __init__(self, fields: Fields, registry: Registry | None = None) -> None:
        self._fields = [name for name in fields.names if name not in (MESSAGE_KEY, MESSAGE_TIME)]
        self._needed = [name for name in self._fields if name not in fields.optional]
        self._as_text = list(map(fields.is_read_as_text, self._fields))
        self._texts = fields.texts
        self._about_events = list(filter(connect.is_about_the_event, self._fields))
        self._unwraps = not any(name.startswith(connect.WRAPPERS) for name in self._fields)
        self._quick = QuickReader(self._fields, self._as_text, self._unwraps)
        self.schemas = Schemas(registry or Registry(), self._unwraps)
        self._seen: Counter[str] = Counter()

    def decode(self, messages: Spans) -> Batch:
        if not self._seen:
            self._seen = self._count_fields(messages)
        bodies, ids = self.schemas.split(messages)
        distinct = np.unique(ids).tolist() if (ids != ids[:1]).any() else ids[:1].tolist()
        schemas = {id_: self.schemas[id_] for id_ in distinct}
        is_json, faults = messages.lengths <= MAX_MESSAGE_BYTES, Faults()
        for id_, schema in schemas.items():
            if schema.avro or not self._is_plain(schema):
                is_json &= ids != id_
        columns, done = self._quick.read(bodies, is_json, faults)
        for id_, schema in schemas.items():
            if schema.avro and self._is_plain(schema):
                group = np.flatnonzero(ids == id_)
                for run, table in schema.avro.tables(bodies.take(group).to_list()):
                    if set(connect.FLATTENED_FLAGS).isdisjoint(table.column_names):
                        done[group[run]] = fill_from_table(
                            columns, group[run], flat_table(table), self._texts
                        )
        others, rows = np.flatnonzero(~done), {}
        parts = ids[others].tolist(), bodies.take(others).to_list(), messages.take(others).to_list()
        for index, id_, body, message in zip(others.tolist(), *parts, strict=True):
            try:
                rows[index] = self._cells(schemas[id_], body, message)
            except LivefitError as error:
                faults[index] = error.args[0]
        indexes = np.fromiter(rows, np.int64)
        for field, cells in zip(self._fields, zip(*rows.values(), strict=True), strict=False):
            put(columns[field], indexes, list(cells))
        return Batch(len(ids), columns, faults, lambda index: messages.item(index) or b"")

    def usual_fields(self, messages: Spans) -> list[str]:
        """The fields that `.` stands for: a stray one would leave most rows without a feature."""
        counts = self._count_fields(messages)
        most = max(counts.values(), default=0)
        return [field for field, count in counts.items() if 2 * count >= most]

    def absent_field(self) -> str | None:
        """Name a field that none of the first messages had, and what was probably meant."""
        absent = (field for field in self._needed if self._seen and field not in self._seen)
        return next((no_such_field(field, self._seen) for field in absent), None)

    def _is_plain(self, schema: Schema) -> bool:
        return not schema.problem and schema.logical_types.keys().isdisjoint(self._fields)

    def _cells(self, schema: Schema, body: bytes, message: bytes) -> list[Any]:
        """Of a message that is not plain, such as one with NaN, "NA" or a fault."""
        found, logical_types = self._record(schema, body, message)
        for field in logical_types.keys() & self._fields:
            found[field] = connect.plain_value(field, found.get(field), *logical_types[field])
        return [
            (label if as_text else number)(field, found.get(field))
            for field, as_text in zip(self._fields, self._as_text, strict=True)
        ]

    def _record(
        self, schema: Schema, body: bytes, message: bytes
    ) -> tuple[dict[str, Any], connect.LogicalTypes]:
        if len(message) > MAX_MESSAGE_BYTES:
            raise LivefitError(f"the message is larger than {MAX_MESSAGE_BYTES >> 20} MiB")
        try:
            record, logical_types = schema.read(body, message), schema.logical_types
            if not isinstance(record, dict):
                raise LivefitError("not an Avro record")
            payload, own_schema = connect.open_envelope(record)
            row = connect.row_of_event(payload)
            if not self._unwraps:
                return flattened(record), {}
            about = flattened(payload) if self._about_events and row is not payload else {}
            found = {name: about[name] for name in self._about_events if name in about} | flattened(
                row
            )
            return found, connect.logical_types(own_schema) if own_schema else logical_types
        except RecursionError:
            raise LivefitError("the JSON is nested too deeply") from None

    def _count_fields(self, messages: Spans) -> Counter[str]:
        counts: Counter[str] = Counter()
        for record, logical_types in self._records(messages.take(slice(SAMPLE_SIZE))):
            inner = tuple(f"{name}." for name in logical_types)
            counts.update(
                name
                for name, value in record.items()
                if name.isprintable() and not name.startswith(inner)
                if name in logical_types or not isinstance(value, dict)
            )
        return counts

    def _records(self, messages: Spans) -> Iterator[tuple[dict[str, Any], connect.LogicalTypes]]:
        bodies, ids = self.schemas.split(messages)
        for body, message, id_ in zip(
            bodies.to_list(), messages.to_list(), ids.tolist(), strict=True
        ):
            schema = self.schemas[id_]
            with contextlib.suppress(LivefitError):
                yield self._record(schema, body, message)
