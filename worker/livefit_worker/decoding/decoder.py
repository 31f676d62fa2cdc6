"""Each message is judged alone, so a bad one costs only itself."""

import contextlib
import json
import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
import pyarrow

from livefit.errors import LivefitError, no_such_field
from livefit.terms.values import Faults, flattened, label, labels, number
from livefit_worker.batch import Batch
from livefit_worker.decoding.extract import Cells, Wanted, extract
from livefit_worker.settings import MESSAGE_KEY, MESSAGE_TIME, ModelSettings
from livefit_worker.spans import NULL, Spans

SAMPLE_SIZE = 100
"""How many messages are looked at to learn which fields a stream has."""

# Numbers stay as written, so that a key or id keeps every digit.
_parse_json = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


class JsonDecoder:
    def __init__(self, model: ModelSettings) -> None:
        self._fields = [f for f in model.fields if f not in (MESSAGE_KEY, MESSAGE_TIME)]
        self._as_text = list(map(model.text_fields.__contains__, self._fields))
        self._wanted = Wanted.of(self._fields, self._as_text)
        self._seen: Counter[str] = Counter()

    def decode(self, messages: Spans) -> Batch:
        if not self._seen:
            self._seen = _count_fields(sample(messages))
        shape = len(self._fields), len(messages.starts)
        cells = Cells(np.full(shape, np.nan), np.empty(shape, int), np.empty(shape, int))
        cells.lengths[self._wanted.as_text] = NULL
        plain = extract(*messages.parts, self._wanted, cells)
        others = np.flatnonzero(~plain)
        cells.lengths[:, others] = NULL

        faults: Faults = {}
        originals = zip(others.tolist(), messages.take(others).to_list(), strict=True)
        other_rows = [self._read(message, index, faults) for index, message in originals]
        columns: dict[str, Any] = {}
        for j, field in enumerate(self._fields):
            if self._as_text[j]:
                spans = Spans(messages.data, cells.starts[j], cells.lengths[j])
                columns[field] = text_column(field, spans, faults)
                if other_rows:
                    columns[field].scatter(others, [row[j] for row in other_rows])
            else:
                columns[field] = cells.numbers[j]
                columns[field][others] = [row[j] for row in other_rows]
        return Batch(len(plain), columns, faults, lambda index: messages.item(index) or b"")

    def absent_field(self) -> str | None:
        """Name a field that none of the first messages had, and what was probably meant."""
        absent = (field for field in self._fields if self._seen and field not in self._seen)
        return next((no_such_field(field, self._seen) for field in absent), None)

    def _read(self, message: bytes, index: int, faults: Faults) -> list[Any]:
        """The cells of a message that is not plain, such as one with NaN, "NA" or a fault."""
        try:
            found = _parse_object(message)
            return [
                (label if as_text else number)(field, found.get(field))
                for field, as_text in zip(self._fields, self._as_text, strict=True)
            ]
        except LivefitError as error:
            faults[index] = str(error)
            return [None if as_text else math.nan for as_text in self._as_text]


def text_column(field: str, cells: Spans, faults: Faults) -> pl.Series:
    binary = cells.to_arrow()
    try:
        return pl.Series(binary.cast(pyarrow.large_string()))
    except pyarrow.ArrowInvalid:
        return labels(field, binary.to_pylist(), faults)


def sample(messages: Spans) -> list[bytes]:
    return messages.take(slice(SAMPLE_SIZE)).to_list()


def usual_fields(messages: Iterable[bytes]) -> list[str]:
    """The fields that `.` stands for: a stray one would leave most rows without a feature."""
    counts = _count_fields(messages)
    most = max(counts.values(), default=0)
    return [field for field, count in counts.items() if 2 * count >= most]


def _count_fields(messages: Iterable[bytes]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for message in messages:
        with contextlib.suppress(LivefitError):
            fields = _parse_object(message).items()
            counts.update(
                n for n, value in fields if n.isprintable() and not isinstance(value, dict)
            )
    return counts


def _parse_object(message: bytes) -> dict[str, Any]:
    if not message.strip():
        raise LivefitError("the message is empty")
    try:
        # Bytes that are not UTF-8 matter only in a field that is read.
        parsed = _parse_json(message.decode(errors="surrogateescape").removeprefix("\ufeff"))
        fields = flattened(parsed) if isinstance(parsed, dict) else None
    except RecursionError:
        raise LivefitError("the JSON is nested too deeply") from None
    except ValueError:
        raise LivefitError("not valid JSON") from None
    if fields is None:
        raise LivefitError("not a JSON object")
    return fields
