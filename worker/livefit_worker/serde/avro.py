"""Avro. pyruhvro reads many messages at once; fastavro reads, and judges, any others.

Both get only the layout of a schema. Each has its own views on defaults, logical types and the
range of an int, and those must not decide what becomes of a message.
"""

import io
import json
from collections.abc import Iterator
from typing import Any

import fastavro
import numpy as np
import pyarrow
import pyruhvro
from fastavro.read import LOGICAL_READERS
from fastavro.schema import SchemaParseException, UnknownType

from livefit.errors import LivefitError
from livefit.jit import Ints
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.serde import connect
from livefit_worker.serde.deserializer import Deserializer
from livefit_worker.serde.logical import Logical, LogicalTypes, logical_types, type_of

SMALLEST_RUN = 8
_PRIMITIVES = ("null", "boolean", "long", "float", "double", "string")
_LAYOUT = ("name", "namespace", "symbols", "size")
_OURS = "livefit"
"""The one logical type that fastavro is shown. It hands over the value with its real type."""


def _with_its_type(value: Any, schema: Any, reader_schema: Any) -> Logical:
    return Logical(value, *schema[_OURS])


LOGICAL_READERS.update(
    {f"{base}-{_OURS}": _with_its_type for base in ("long", "string", "bytes", "fixed", "record")}
)


class AvroDeserializer(Deserializer):
    """Reads each message by the schema that wrote it, and finds its fields by name."""

    def __init__(self, schemas: list[Any]) -> None:
        """The last schema is the messages' own, and it may refer to the others."""
        *others, layout = map(_layout, schemas)
        # As a record's field, a schema of any kind keeps the named types that it refers to.
        holder = {
            "type": "record",
            "name": "LivefitHolder",
            "fields": [{"name": "_", "type": layout}],
        }
        named: dict[str, Any] = {}
        try:
            self._schema = [fastavro.parse_schema(s, named) for s in (*others, holder)][-1]
        except (SchemaParseException, UnknownType) as error:
            raise ValueError(error) from None
        fields = schemas[-1].get("fields", ()) if isinstance(schemas[-1], dict) else ()
        self._aliases = {old: f["name"] for f in fields for old in f.get("aliases", ())}
        is_table = fields and not connect.may_wrap_a_row([field["name"] for field in fields])
        self._reads_tables = is_table and not self._aliases and _has_fixed_shape(layout)
        self._text = json.dumps(layout)
        self._column_types, self.logical_types = logical_types(schemas[-1]), LogicalTypes()

    def read(self, body: bytes, message: bytes, whole: bool = False) -> Any:
        """Text that is not UTF-8 is a fault only where it is used, as in JSON."""
        stream = io.BytesIO(body)
        try:
            holder: Any = fastavro.schemaless_reader(
                stream, self._schema, None, handle_unicode_errors="surrogateescape"
            )
        except ArithmeticError, EOFError, LookupError, MemoryError, ValueError:
            raise LivefitError("not valid Avro for its schema") from None
        if whole and stream.tell() < len(body):
            raise LivefitError("not valid Avro for its schema")
        value = holder["_"]
        if self._aliases:  # a model may know a field by its earlier name
            return {old: value[new] for old, new in self._aliases.items()} | value
        return value

    def tables(self, bodies: BinaryArray) -> Iterator[tuple[Ints, pyarrow.Table, LogicalTypes]]:
        return ((*run, self._column_types) for run in self._runs(bodies.to_list(), 0))

    def _runs(self, bodies: list[bytes], first: int) -> Iterator[tuple[Ints, pyarrow.Table]]:
        """The few messages around a bad one are left out."""
        if not self._reads_tables or len(bodies) < SMALLEST_RUN:
            return
        try:
            table = pyarrow.table(pyruhvro.deserialize_array(bodies, self._text))
        except ValueError:
            half = len(bodies) // 2
            yield from self._runs(bodies[:half], first)
            yield from self._runs(bodies[half:], first + half)
        else:
            yield np.arange(first, first + len(bodies)), table


def _layout(schema: Any) -> Any:
    """What it takes to find a message's values. An int is written just as a long is."""
    if isinstance(schema, list):
        return list(map(_layout, schema))
    if not isinstance(schema, dict):
        return "long" if schema == "int" else schema
    if not isinstance(schema["type"], str):
        return _layout(schema["type"])
    layout = {name: schema[name] for name in _LAYOUT if name in schema}
    layout |= {
        name: _layout(schema[name]) for name in ("type", "items", "values") if name in schema
    }
    if "fields" in schema:
        layout["fields"] = [
            {"name": f["name"], "type": _layout(f["type"])} for f in schema["fields"]
        ]
    if kind := type_of(schema):
        layout |= {"logicalType": _OURS, _OURS: kind}
    return layout["type"] if len(layout) == 1 else layout


def _has_fixed_shape(schema: Any) -> bool:
    """Only types that pyruhvro has, and none by which damage could ask for endless memory."""
    if isinstance(schema, list):
        return len(schema) == 2 and schema.count("null") == 1 and all(map(_has_fixed_shape, schema))
    if not isinstance(schema, dict):
        return schema in _PRIMITIVES
    if schema["type"] == "record":
        return all(_has_fixed_shape(field["type"]) for field in schema["fields"])
    return schema["type"] == "enum" or _has_fixed_shape(schema["type"])
