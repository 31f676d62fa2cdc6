"""Kafka Connect's envelope and logical types, and Debezium's change events."""

import base64
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from livefit.errors import LivefitError

FLATTENED_FLAGS = ("__op", "__deleted")
"""What Debezium's ExtractNewRecordState leaves of an event."""
REFUSED_INITIALS = list(b"udtm")
"""Of the refused operations, and of `true`."""
WRAPPERS = ("payload.", "before.", "after.")
"""A model that names a field by such a path gets messages unopened."""

_REFUSED = {"u": "update", "d": "delete", "t": "truncate", "m": "message"}
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
_NANOSECONDS = {
    "org.apache.kafka.connect.data.Date": 86_400 * 10**9,
    "org.apache.kafka.connect.data.Timestamp": 10**6,
    "io.debezium.time.Date": 86_400 * 10**9,
    "io.debezium.time.Timestamp": 10**6,
    "io.debezium.time.MicroTimestamp": 10**3,
    "io.debezium.time.NanoTimestamp": 1,
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

LogicalTypes = dict[str, tuple[str, Any]]
"""For each field that has one: the type's name, and its scale."""


def is_about_the_event(field: str) -> bool:
    return field in ("op", "ts_ms", "ts_us", "ts_ns") or field.startswith("source.")


def open_envelope(message: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    """The payload, and the schema that came with it."""
    if message.keys() != {"schema", "payload"}:
        return message, None
    if not isinstance(message["payload"], dict):
        raise LivefitError("the Kafka Connect payload is not an object")
    return message["payload"], message["schema"]


def row_of_event(message: dict[str, Any]) -> dict[str, Any]:
    """The new row of a create or a snapshot read; a message that is no event, as it is."""
    is_event = any(isinstance(message.get(name), dict) for name in ("before", "after"))
    is_event |= message.get("op") in ("d", "t", "m") and message.keys() >= {
        "before",
        "after",
        "source",
    }
    operation = str(message.get("op") if is_event else None)
    if operation in ("c", "r") and isinstance(row := message.get("after"), dict):
        return row
    if operation not in _REFUSED:
        operation = "d" if message.get("__deleted") in (True, "true") else str(message.get("__op"))
    if operation in _REFUSED:
        raise LivefitError(
            f"a Debezium {_REFUSED[operation]} (op {operation!r}): only creates and snapshot reads "
            "are learnt, since a row cannot safely be taken out of the sums"
        )
    return message


def logical_types(schema: Any) -> LogicalTypes:
    """From a schema in Connect's own dialect, or in Avro or JSON Schema as Connect writes them."""
    try:
        return {
            re.sub(r"^(\.after|\.before)?\.", "", path): kind
            for path, kind in _logical_types(schema, "")
        }
    except (AttributeError, TypeError):
        raise LivefitError("the Kafka Connect schema is malformed") from None


def _logical_types(node: Any, path: str) -> Iterator[tuple[str, tuple[str, Any]]]:
    for item in node if isinstance(node, list) else ():
        yield from _logical_types(item, path)
    if not isinstance(node, dict):
        return
    name = str(node.get("connect.name") or node.get("title") or node.get("name"))
    if name in (_DECIMAL, _VARIABLE_DECIMAL, *_NANOSECONDS):
        parameters = node.get("connect.parameters") or node.get("parameters") or {}
        yield path, (name, parameters.get("scale", 0))
    for inner in node.get("fields") or ():
        yield from _logical_types(inner, f"{path}.{inner.get('field') or inner.get('name')}")
    for inner_name, inner in (node.get("properties") or {}).items():
        yield from _logical_types(inner, f"{path}.{inner_name}")
    yield from _logical_types([node.get("type"), node.get("oneOf")], path)


class Numeral(str):
    """A JSON number, as it was written."""


def plain_value(field: str, value: Any, name: str, scale: Any) -> Any:
    """A decimal or a datetime. One that its format has decoded already stays as it is."""
    try:
        if name == _VARIABLE_DECIMAL and isinstance(value, dict):
            name, scale, value = _DECIMAL, value["scale"], value["value"]
        if name == _DECIMAL and type(value) in (str, bytes):
            data = value if isinstance(value, bytes) else base64.b64decode(value, validate=True)
            return Decimal(f"{int.from_bytes(data, signed=True)}e{-int(scale)}")
        if name in _NANOSECONDS and isinstance(value, Numeral | int):
            return _EPOCH + timedelta(microseconds=int(value) * _NANOSECONDS[name] // 1000)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        raise LivefitError(f"{field} is not a valid {name.rpartition('.')[2]}") from None
    return value
