"""Kafka Connect's envelope, and Debezium's change events."""

from collections.abc import Collection
from typing import Any

from livefit.errors import LivefitError
from livefit_worker.serde.json_parser import Numeral, parse_value
from livefit_worker.serde.logical import Logical

ENVELOPE = {"schema", "payload"}
FLATTENED_FLAGS = ("__op", "__deleted")
"""What Debezium's ExtractNewRecordState leaves of an event."""
REFUSED_INITIALS = list(b"udtm")
"""Of the refused operations, and of `true`."""
WRAPPERS = ("payload.", "before.", "after.")
"""A model that names a field by such a path gets messages unopened."""

_REFUSED = {"u": "update", "d": "delete", "t": "truncate", "m": "message"}
_EVENT = {"before", "after", "source"}
_BSON_NUMBERS = ("$numberInt", "$numberLong", "$numberDouble", "$numberDecimal")


def is_about_the_event(field: str) -> bool:
    return field in ("op", "ts_ms", "ts_us", "ts_ns") or field.startswith("source.")


def open_envelope(message: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    """The payload, and the schema that came with it."""
    if message.keys() != ENVELOPE:
        return message, None
    if not isinstance(message["payload"], dict):
        raise LivefitError("the Kafka Connect payload is not an object")
    return message["payload"], message["schema"]


def may_wrap_a_row(names: Collection[str]) -> bool:
    """Whether a record with these fields may be an envelope, or an event of any kind."""
    return not {"payload", "before", "after", *FLATTENED_FLAGS}.isdisjoint(names)


def row_of_event(message: dict[str, Any]) -> dict[str, Any]:
    """The new row of a create or a snapshot read; a message that is no event, as it is."""
    is_event = any(isinstance(message.get(name), dict) for name in ("before", "after"))
    is_event |= message.get("op") in ("d", "t", "m") and message.keys() >= _EVENT
    is_event |= isinstance(message.get("after"), str) and isinstance(message.get("source"), dict)
    operation = str(message.get("op") if is_event else None)
    if operation in ("c", "r") and isinstance(row := message.get("after"), dict):
        return row
    if operation in ("c", "r") and isinstance(row, str):
        return _mongo_document(row)
    if operation not in _REFUSED:
        operation = "d" if message.get("__deleted") in (True, "true") else str(message.get("__op"))
    if operation in _REFUSED:
        raise LivefitError(
            f"a Debezium {_REFUSED[operation]} (op {operation!r}): only creates and snapshot reads "
            "are learnt, since a row cannot safely be taken out of the sums"
        )
    return message


def _mongo_document(text: str) -> dict[str, Any]:
    """MongoDB's connector sends the row as a string of that database's extended JSON."""
    try:
        return {name: _from_bson(value) for name, value in parse_value(text).items()}
    except AttributeError, ValueError:
        raise LivefitError("the event's `after` is text, but not a JSON object") from None


def _from_bson(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    match [(name, _from_bson(inner)) for name, inner in value.items()]:
        case [(name, str(number))] if name in _BSON_NUMBERS:
            return Numeral(number)
        case [("$date", Numeral() as milliseconds)]:
            return Logical(milliseconds, "timestamp-millis")
        case [("$date" | "$oid", text)]:
            return text
        case fields:
            return dict(fields)
