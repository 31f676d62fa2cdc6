"""Avro. pyruhvro reads many messages at once; fastavro reads, and judges, any others."""

import io
import json
from collections.abc import Iterator
from typing import Any

import fastavro
import numpy as np
import pyarrow
import pyruhvro

from livefit.errors import LivefitError
from livefit.jit import Ints

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "string")
_LOGICAL_TYPES = (None, "date", "timestamp-millis", "timestamp-micros")
SMALLEST_RUN = 8


class AvroReader:
    """Each message is read by the schema that wrote it, and its fields are found by name."""

    def __init__(self, texts: list[str]) -> None:
        named: dict[str, Any] = {}
        self._schema = [fastavro.parse_schema(json.loads(text), named) for text in texts][-1]
        self._text, schema = texts[-1], json.loads(texts[-1])
        fields = schema.get("fields", ()) if isinstance(schema, dict) else ()
        self._aliases = {old: f["name"] for f in fields for old in f.get("aliases", ())}
        self._reads_tables = bool(fields) and not self._aliases and _has_fixed_shape(schema)

    def read(self, body: bytes) -> Any:
        try:
            value: Any = fastavro.schemaless_reader(io.BytesIO(body), self._schema, None)
        except (ArithmeticError, EOFError, LookupError, MemoryError, ValueError):
            raise LivefitError("not valid Avro for its schema") from None
        if self._aliases:  # a model may know a field by its earlier name
            return {old: value[new] for old, new in self._aliases.items()} | value
        return value

    def tables(self, bodies: list[bytes], first: int = 0) -> Iterator[tuple[Ints, pyarrow.Table]]:
        """Runs of messages, by their indexes. The few around a bad one are left out."""
        if not self._reads_tables or len(bodies) < SMALLEST_RUN:
            return
        try:
            table = pyarrow.table(pyruhvro.deserialize_array(bodies, self._text))
        except ValueError:
            half = len(bodies) // 2
            yield from self.tables(bodies[:half], first)
            yield from self.tables(bodies[half:], first + half)
        else:
            yield np.arange(first, first + len(bodies)), table


def _has_fixed_shape(schema: Any) -> bool:
    """Only types that pyruhvro has, and none by which damage could ask for endless memory."""
    if isinstance(schema, list):
        return len(schema) == 2 and "null" in schema and all(map(_has_fixed_shape, schema))
    if not isinstance(schema, dict):
        return schema in _PRIMITIVES
    if schema["type"] == "record":
        return all(_has_fixed_shape(field["type"]) for field in schema["fields"])
    if schema.get("logicalType") not in _LOGICAL_TYPES:
        return False
    return schema["type"] == "enum" or _has_fixed_shape(schema["type"])
