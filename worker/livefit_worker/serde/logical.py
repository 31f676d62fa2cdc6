"""Logical types: the decimals and times that Avro and Kafka Connect carry as bytes and integers.

They are converted only in the fields that a model reads, so no other field can cost a message.
"""

import base64
import contextlib
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from livefit.errors import LivefitError
from livefit_worker.serde.json_parser import Numeral

_DAY = 86_400 * 10**9
_DECIMALS = ("decimal", "org.apache.kafka.connect.data.Decimal")
_VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
NANOSECONDS = {
    "date": _DAY,
    "timestamp-millis": 10**6,
    "timestamp-micros": 10**3,
    "local-timestamp-millis": 10**6,
    "local-timestamp-micros": 10**3,
    "org.apache.kafka.connect.data.Date": _DAY,
    "org.apache.kafka.connect.data.Timestamp": 10**6,
    "io.debezium.time.Date": _DAY,
    "io.debezium.time.Timestamp": 10**6,
    "io.debezium.time.MicroTimestamp": 10**3,
    "io.debezium.time.NanoTimestamp": 1,
}
"""In one unit of each type that counts from 1970."""
_FROM_MIDNIGHT = {
    "time-millis": 10**6,
    "time-micros": 10**3,
    "org.apache.kafka.connect.data.Time": 10**6,
    "io.debezium.time.Time": 10**6,
    "io.debezium.time.MicroTime": 10**3,
    "io.debezium.time.NanoTime": 1,
}
_KNOWN = {"uuid", *_DECIMALS, _VARIABLE_DECIMAL, *NANOSECONDS, *_FROM_MIDNIGHT}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_DECIMAL_BYTES = 1_000

LogicalType = tuple[str, Any]
"""Its name, and its scale."""
LogicalTypes = dict[str, LogicalType]
"""By the dotted path of each field that has one."""


@dataclass(frozen=True)
class Logical:
    """A value as it came, with its logical type."""

    value: Any
    name: str
    scale: Any = 0

    @property
    def is_avro_s_own(self) -> bool:
        return "." not in self.name

    def converted(self, field: str, is_time: bool = False) -> Any:
        """As Python's own type. A value that lacks its type's form stays as it is."""
        if self.name == "uuid":
            with contextlib.suppress(AttributeError, TypeError, ValueError):
                return uuid.UUID(self.value)
            return self.value
        try:
            if isinstance(self.value, Numeral | int) and self.name not in _DECIMALS:
                return self._time(is_time)
            return self._decimal()
        except ArithmeticError, LookupError, TypeError, ValueError:
            raise LivefitError(f"{field} is not a valid {self.name.rpartition('.')[2]}") from None

    def _decimal(self) -> Any:
        value, scale, is_decimal = self.value, self.scale, self.name in _DECIMALS
        if self.name == _VARIABLE_DECIMAL and isinstance(value, dict):
            value, scale, is_decimal = value["value"], value["scale"], True
        if not is_decimal or type(value) not in (str, bytes):
            return value
        data = value if isinstance(value, bytes) else base64.b64decode(value, validate=True)
        if len(data) > _MAX_DECIMAL_BYTES:
            raise ValueError
        return Decimal(f"{int.from_bytes(data, signed=True)}e{-int(scale)}")

    def _time(self, is_time: bool) -> Any:
        name, is_clock = self.name, self.name in _FROM_MIDNIGHT
        if name == _VARIABLE_DECIMAL or (is_clock and not (is_time or self.is_avro_s_own)):
            return self.value
        unit = _FROM_MIDNIGHT[name] if is_clock else NANOSECONDS[name]
        moment = _EPOCH + timedelta(microseconds=int(self.value) * unit // 1000)
        if is_clock and not is_time:
            return moment.time()
        if name == "date":
            return moment.date()
        return moment.replace(tzinfo=None) if name.startswith("local") else moment


def typed(value: Any, kind: LogicalType | None) -> Any:
    """The value with its type. Debezium's unconstrained decimal needs no schema to be known."""
    if isinstance(value, dict) and value.keys() == {"scale", "value"}:
        kind = (_VARIABLE_DECIMAL, 0) if type(value["value"]) is str else kind
    return Logical(value, *kind) if kind and not isinstance(value, Logical) else value


def type_of(node: dict[str, Any]) -> LogicalType | None:
    """Of one node of an Avro schema, a JSON Schema or a schema in Connect's own dialect."""
    if (name := str(node.get("logicalType"))) in _KNOWN:
        return name, node.get("scale", 0)
    name = str(node.get("connect.name") or node.get("title") or node.get("name"))
    if name in _KNOWN and "." in name:
        parameters = node.get("connect.parameters") or node.get("parameters") or {}
        return name, parameters.get("scale", 0)
    return None


def logical_types(schema: Any) -> LogicalTypes:
    """Those of a whole schema. The fields of a Debezium event's row have the row's own paths."""
    try:
        return {
            re.sub(r"^(\.after|\.before)?\.", "", path): kind for path, kind in _walk(schema, "")
        }
    except AttributeError, TypeError:
        raise LivefitError("the Kafka Connect schema is malformed") from None


def _walk(node: Any, path: str) -> Iterator[tuple[str, LogicalType]]:
    for item in node if isinstance(node, list) else ():
        yield from _walk(item, path)
    if not isinstance(node, dict):
        return
    if kind := type_of(node):
        yield path, kind
    for inner in node.get("fields") or ():
        yield from _walk(inner, f"{path}.{inner.get('field') or inner.get('name')}")
    for inner_name, inner in (node.get("properties") or {}).items():
        yield from _walk(inner, f"{path}.{inner_name}")
    yield from _walk([node.get("type"), node.get("oneOf")], path)
