"""JSON messages to columns. Each message is judged alone, so a bad one costs only itself."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from livefit.errors import LivefitError, no_such_field
from livefit.values import Faults, number
from livefit_worker.batch import Batch
from livefit_worker.settings import MESSAGE_KEY, ModelSettings

SAMPLE_SIZE = 100
"""How many messages are looked at to learn which fields a stream has."""


class JsonDecoder:
    def __init__(self, model: ModelSettings) -> None:
        fields = [field for field in model.fields if field != MESSAGE_KEY]
        self._numeric = set(fields) - set(model.labels)
        self._attributes = {field: f"field{i}" for i, field in enumerate(fields)}
        try:
            self._record = msgspec.defstruct(
                "Record",
                [
                    (attribute, float | bool | None if field in self._numeric else Any, None)
                    for field, attribute in self._attributes.items()
                ],
                rename={attribute: field for field, attribute in self._attributes.items()},
                gc=False,
            )
        except ValueError:
            message = "a JSON field's name cannot hold a quote, a backslash or a control character"
            raise LivefitError(message) from None
        self._decode = msgspec.json.Decoder(self._record, strict=False).decode
        self._seen: Counter[str] = Counter()

    def decode(self, messages: list[bytes]) -> Batch:
        if not self._seen:
            self._seen = _count_fields(messages[:SAMPLE_SIZE])
        records: list[Any] = []
        faults: Faults = {}
        pending = map(self._decode, messages)
        while len(records) < len(messages):
            try:
                records.extend(pending)  # keeps what came before an error
            except (msgspec.DecodeError, RecursionError, UnicodeError):
                index = len(records)
                try:
                    records.append(self._decode_slowly(messages[index]))
                except LivefitError as error:
                    faults[index] = str(error)
                    records.append(self._record())
        columns: dict[str, Any] = {}
        for field, attribute in self._attributes.items():
            cells = map(attrgetter(attribute), records)
            numeric = field in self._numeric
            columns[field] = np.fromiter(cells, float, len(records)) if numeric else list(cells)
        return Batch(len(messages), columns, faults, messages.__getitem__)

    def absent_field(self) -> str | None:
        """Name a field that none of the first messages had, and what was probably meant."""
        absent = (field for field in self._attributes if self._seen and field not in self._seen)
        return next((no_such_field(field, self._seen) for field in absent), None)

    def _decode_slowly(self, message: bytes) -> Any:
        """Find what is wrong, or accept what msgspec would not, such as NaN and "NA"."""
        fields = _parse_object(message)
        return self._record(
            *(
                number(field, fields.get(field)) if field in self._numeric else fields.get(field)
                for field in self._attributes
            )
        )


def usual_fields(messages: Iterable[bytes]) -> list[str]:
    """The fields that `.` stands for: a stray one would leave most rows without a feature."""
    counts = _count_fields(messages)
    most = max(counts.values(), default=0)
    return [field for field, count in counts.items() if 2 * count >= most]


def _count_fields(messages: Iterable[bytes]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for message in messages:
        with contextlib.suppress(LivefitError):
            counts.update(_parse_object(message).keys())
    return counts


def _parse_object(message: bytes) -> dict[str, Any]:
    if not message.strip():
        raise LivefitError("the message is empty")
    try:
        parsed = json.loads(message)
    except RecursionError:
        raise LivefitError("the JSON is nested too deeply") from None
    except ValueError:
        raise LivefitError("not valid JSON") from None
    if not isinstance(parsed, dict):
        raise LivefitError("not a JSON object")
    return parsed
