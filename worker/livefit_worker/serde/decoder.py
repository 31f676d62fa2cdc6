"""Messages to columns. Each is judged alone, so a bad one costs only itself."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from livefit.design.advice import DEBEZIUM_DECIMALS
from livefit.design.values import Rejects, flattened, label, number
from livefit.errors import LivefitError, about_cell, no_such_field
from livefit_worker.columns.batch import Batch
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.serde import connect
from livefit_worker.serde.cells import fill_from_table, put
from livefit_worker.serde.deserializer import Deserializer
from livefit_worker.serde.fast_path import FastPath
from livefit_worker.serde.logical import Logical, LogicalTypes, logical_types, typed
from livefit_worker.serde.registry import Registry
from livefit_worker.serde.schemas import Schemas
from livefit_worker.settings.fields import MESSAGE_KEY, MESSAGE_TIME, Fields

MAX_MESSAGE_BYTES = 16 << 20
SAMPLE_SIZE = 100
"""How many messages are looked at to learn which fields a stream has."""
_UNPADDED_BASE64 = r"([A-Za-z0-9+/]{4}){1,5}"


class _Row(NamedTuple):
    """One message's values by their dotted paths, and the logical types that its schema names."""

    values: dict[str, Any]
    types: LogicalTypes
    is_bare_event: bool  # Debezium's, with no schema to say what its numbers and strings are


class Decoder:
    """Turns message values of any format into a column for each wanted field."""

    def __init__(self, fields: Fields, registry: Registry | None = None) -> None:
        self._fields = [name for name in fields.names if name not in (MESSAGE_KEY, MESSAGE_TIME)]
        self._needed = [name for name in self._fields if name not in fields.optional]
        self._as_text = list(map(fields.is_read_as_text, self._fields))
        self._wanted = fields
        self._about_events = list(filter(connect.is_about_the_event, self._fields))
        self._unwraps = not any(name.startswith(connect.WRAPPERS) for name in self._fields)
        self._fast_path = FastPath(self._fields, self._as_text, self._unwraps)
        self.schemas = Schemas(registry or Registry(), self._unwraps)
        self._seen: Counter[str] = Counter()
        self._has_bare_events = False

    def decode(self, messages: BinaryArray) -> Batch:
        if not self._seen:
            self._seen = self._count_fields(messages)
            self._has_bare_events = next((row.is_bare_event for row in self._rows(messages)), False)
        bodies, ids = self.schemas.split(messages)
        distinct = np.unique(ids).tolist() if (ids != ids[:1]).any() else ids[:1].tolist()
        schemas = {id_: self.schemas[id_] for id_ in distinct}
        is_json, rejects = messages.lengths <= MAX_MESSAGE_BYTES, Rejects()
        for id_, schema in schemas.items():
            if not (schema.is_json and schema.logical_types.keys().isdisjoint(self._fields)):
                is_json &= ids != id_
        columns, done = self._fast_path.read(bodies, is_json, rejects)
        for id_, schema in schemas.items():
            if not schema.is_json:
                group = np.flatnonzero((ids == id_) & (messages.lengths <= MAX_MESSAGE_BYTES))
                for run, table, types in schema.tables(bodies.take(group)):
                    done[group[run]] = fill_from_table(
                        columns, group[run], table, types, self._wanted
                    )
        others, rows = np.flatnonzero(~done), {}
        parts = ids[others].tolist(), bodies.take(others).to_list(), messages.take(others).to_list()
        for index, id_, body, message in zip(others.tolist(), *parts, strict=True):
            try:
                rows[index] = self._cells(schemas[id_], body, message)
            except LivefitError as error:
                rejects[index] = error.args[0]
        indexes = np.fromiter(rows, np.int64)
        for field, cells in zip(self._fields, zip(*rows.values(), strict=True), strict=False):
            put(columns[field], indexes, list(cells))
        return Batch(
            len(ids),
            columns,
            rejects,
            lambda index: messages.item(index) or b"",
            from_debezium=self._has_bare_events,
        )

    def usual_fields(self, messages: BinaryArray) -> list[str]:
        """The fields that `.` stands for: a stray one would leave most rows without a feature."""
        counts = self._count_fields(messages)
        most = max(counts.values(), default=0)
        return [field for field, count in counts.items() if 2 * count >= most]

    def absent_field(self) -> str | None:
        """Name a field that none of the first messages had, and what was probably meant."""
        absent = (field for field in self._needed if self._seen and field not in self._seen)
        return next((no_such_field(field, self._seen) for field in absent), None)

    def explain_lack(self, field: str, messages: BinaryArray) -> str:
        """Say whether these messages have the field without a value, or what they have instead."""
        seen = self._count_fields(messages)
        if field in seen or not seen:
            return f"the field {field!r} has no value"
        return "there is " + no_such_field(
            field, [name for name in seen if name not in self._fields]
        )

    def _cells(self, schema: Deserializer, body: bytes, message: bytes) -> list[Any]:
        """Of a message that is not plain, such as one with NaN, "NA" or a bad value."""
        row, cells = self._row(schema, body, message), list[Any]()
        for field, as_text in zip(self._fields, self._as_text, strict=True):
            value = typed(row.values.get(field), row.types.get(field))
            if isinstance(value, Logical):
                value = value.converted(field, field in self._wanted.times)
            try:
                cells.append((label if as_text else number)(field, value))
            except LivefitError:
                if row.is_bare_event and not as_text and re.fullmatch(_UNPADDED_BASE64, str(value)):
                    problem = f"{field} is text, not a number"
                    raise LivefitError(about_cell(problem, value, DEBEZIUM_DECIMALS)) from None
                raise
        return cells

    def _row(self, schema: Deserializer, body: bytes, message: bytes) -> _Row:
        if len(message) > MAX_MESSAGE_BYTES:
            raise LivefitError(f"the message is larger than {MAX_MESSAGE_BYTES >> 20} MiB")
        try:
            record = schema.read(body, message)
            if not isinstance(record, dict):
                raise LivefitError("not an Avro record")
            payload, own_schema = connect.open_envelope(record)
            row = connect.row_of_event(payload)
            is_event = row is not payload
            if not self._unwraps:
                return _Row(flattened(record), {}, is_event and schema.is_json)
            about = flattened(payload) if self._about_events and is_event else {}
            found = {name: about[name] for name in self._about_events if name in about}
            types = logical_types(own_schema) if own_schema else schema.logical_types
            return _Row(
                found | flattened(row), types, is_event and not (own_schema or schema.is_described)
            )
        except RecursionError:
            raise LivefitError("the JSON is nested too deeply") from None

    def _count_fields(self, messages: BinaryArray) -> Counter[str]:
        counts: Counter[str] = Counter()
        for values, types, _ in self._rows(messages):
            values = {name: typed(value, types.get(name)) for name, value in values.items()}
            inner = tuple(
                f"{name}." for name, value in values.items() if isinstance(value, Logical)
            )
            counts.update(
                name
                for name, value in values.items()
                if name.isprintable() and not name.startswith(inner) and not isinstance(value, dict)
            )
        return counts

    def _rows(self, messages: BinaryArray) -> Iterator[_Row]:
        """Of those among the first messages that can be read."""
        bodies, ids = self.schemas.split(messages := messages.take(slice(SAMPLE_SIZE)))
        for body, message, id_ in zip(
            bodies.to_list(), messages.to_list(), ids.tolist(), strict=True
        ):
            schema = self.schemas[id_]
            with contextlib.suppress(LivefitError):
                yield self._row(schema, body, message)
