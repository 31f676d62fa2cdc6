"""One message at a time, by library. This decides what is wrong with a message."""

import json
import re
from typing import Any

from livefit.design.values import flattened
from livefit.errors import Circumstance, LivefitError

_LIKELY_FORMATS = {
    rb"\xff\xfe[^\0]\0|\xfe\xff\0|\{\0|\0\{": "UTF-16 text: send UTF-8",
    rb"\x1f\x8b|\x28\xb5\x2f\xfd": "compressed: leave compression to the Kafka producer",
    rb"Obj\x01|\xc3\x01": "Avro with a schema of its own: send it through a schema registry",
    rb"\x80[\x02-\x05]": "a Python pickle: send JSON",
    rb"[\x81-\x8f\xde][\xa1-\xbf\xd9]": "MessagePack: send JSON or Avro",
    rb"[\xa1-\xbf][\x61-\x78]": "CBOR: send JSON or Avro",
    rb"\s*<\?xml": "XML: send JSON or Avro",
    rb"(?s)(?!\s*[\[{\"]).{0,200}[\0-\x08\x0e-\x1f]": "binary, such as Protobuf or bare Avro",
}
_NEEDS_REGISTRY = Circumstance(
    "not JSON: it has a schema-registry header, so it is likely Avro; add --schema-registry"
)


class Numeral(str):
    """A JSON number, as it was written."""


# Numbers stay as written, so that a key or id keeps every digit.
_parse_json = json.JSONDecoder(
    parse_float=Numeral, parse_int=Numeral, parse_constant=Numeral
).decode


def parse_value(text: bytes | str) -> Any:
    # Bytes that are not UTF-8 matter only in a field that is read.
    text = text if isinstance(text, str) else text.decode(errors="surrogateescape")
    return _parse_json(text.removeprefix("\ufeff"))


def parse_object(body: bytes, message: bytes) -> dict[str, Any]:
    """`body` is the message, less any framing."""
    if not message.strip():
        raise LivefitError("the message is empty")
    try:
        parsed = parse_value(body)
    except ValueError:
        raise LivefitError(_why_not_json(body, message)) from None
    if not isinstance(parsed, dict):
        raise LivefitError("not a JSON object")
    return parsed


def fields_of(message: bytes) -> dict[str, Any]:
    """Those of a JSON object, for a look at them. Anything else has none."""
    try:
        return flattened(parse_object(message, message))
    except LivefitError, RecursionError:
        return {}


def _why_not_json(body: bytes, message: bytes) -> str:
    if body.startswith(b'{"') or message.startswith(b'{"'):
        return "not valid JSON"
    if body != message and not message.startswith(b"\0{"):
        return _NEEDS_REGISTRY
    formats = (name for mark, name in _LIKELY_FORMATS.items() if re.match(mark, message))
    return next((f"not JSON: it looks like {name}" for name in formats), "not valid JSON")
