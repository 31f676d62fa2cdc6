"""A Kafka message's key as the value that its producer serialised."""

import contextlib
import json
import re
from typing import Any

import numpy as np
import polars as pl

from livefit.design.values import Rejects, label
from livefit.errors import Circumstance, LivefitError, about_cell
from livefit_worker.columns.binary import NULL, BinaryArray
from livefit_worker.serde import connect
from livefit_worker.serde.cells import text_column
from livefit_worker.serde.deserializer import Deserializer, Unreadable
from livefit_worker.serde.framing import HEADER_SIZE, starting_with
from livefit_worker.serde.json_parser import Numeral, parse_value
from livefit_worker.serde.logical import Logical
from livefit_worker.serde.schemas import Schemas
from livefit_worker.settings.fields import MESSAGE_KEY, KeyFormat

MAX_REMEMBERED_KEYS = 100_000
MAX_SCHEMA_ID = 1_000_000
"""Registries count up from 1 or 100,001, so a larger id is the upper part of a number."""

_SIZES = {"long": 8, "int": 4}
_UNPLAIN_STARTS = (b"\0", b"\xff", b'{"schema":')


class KeyReader:
    """Decodes message keys. Text is taken as it is, and any other key by its own bytes."""

    def __init__(self, schemas: Schemas, form: KeyFormat) -> None:
        self._schemas, self._form = schemas, form
        self._known: dict[bytes, str | None] = {}

    def read(self, keys: BinaryArray, rejects: Rejects) -> pl.Series:
        others = self._not_text(keys)
        if not len(others):
            return _as_text(keys, rejects)
        lengths = keys.lengths.copy()
        lengths[others] = NULL
        coded = keys.take(others).to_arrow().dictionary_encode()
        codes, texts, reasons = np.asarray(coded.indices), list[str | None](), {}
        for code, key in enumerate(coded.dictionary.to_pylist()):
            try:
                texts.append(self._known[key] if key in self._known else self._text_of(key))
            except _BadKeyError as error:
                texts.append(None)
                reasons[code] = error.args[0]
        for index in np.flatnonzero(np.isin(codes, list(reasons))).tolist():
            rejects.setdefault(int(others[index]), reasons[codes[index]])
        column = _as_text(keys._replace(lengths=lengths), rejects)
        return column.scatter(others, pl.Series(texts, dtype=pl.String)[codes])

    def _not_text(self, keys: BinaryArray) -> np.ndarray:
        if self._form in _SIZES:
            return np.flatnonzero(keys.lengths != NULL)
        if self._form == "text":
            return starting_with(keys, b"\0")
        return encoded_keys(keys)

    def _text_of(self, key: bytes) -> str | None:
        if len(self._known) >= MAX_REMEMBERED_KEYS:
            self._known.clear()
        schema_id = int.from_bytes(key[1:HEADER_SIZE]) if key[:1] == b"\0" else 0
        is_framed = len(key) >= HEADER_SIZE and schema_id > 0 and self._form not in _SIZES
        is_framed &= len(key) != _SIZES["long"] or schema_id <= MAX_SCHEMA_ID
        schema = self._schemas[schema_id] if is_framed else None  # an outage is no fault of the key
        try:
            value = self._value(key, schema)
            text = self._known[key] = label(MESSAGE_KEY, _simplest(value))
        except (LivefitError, RecursionError) as error:
            raise _BadKeyError(*error.args) from None
        return text

    def _value(self, key: bytes, schema: Deserializer | None) -> Any:
        form, body = self._form, key[HEADER_SIZE:]
        if schema and not (schema.is_json or isinstance(schema, Unreadable)):
            try:
                return schema.read(body, key, whole=True)
            except LivefitError as error:
                raise LivefitError(_unreadable(f"the message key is {error}", key)) from None
        if form == "text":
            return key
        if schema:
            with contextlib.suppress(ValueError):
                return parse_value(body)
            cause = schema.problem if isinstance(schema, Unreadable) else "add --schema-registry"
            fix = f"{cause}, or say --key-format long"
            problem = "the message key starts like a schema registry's header"
            raise LivefitError(Circumstance(about_cell(problem, key.hex(), fix)))
        if key.startswith(b"{") and form == "auto":
            with contextlib.suppress(ValueError):
                if (envelope := parse_value(key)).keys() == connect.ENVELOPE:
                    return envelope["payload"]
            return key
        if form == "auto" and key[0] not in b"\0\xff":
            raise LivefitError(_unreadable("the message key is not text", key))
        if len(key) in (_SIZES.values() if form == "auto" else [_SIZES[form]]):
            return int.from_bytes(key, signed=True)
        if form == "auto":
            return key
        raise LivefitError(about_cell(f"the message key is not a Java {form.title()}", key.hex()))


def encoded_keys(keys: BinaryArray) -> np.ndarray:
    """The indexes of those that do not start as text does."""
    is_other = np.zeros(len(keys.lengths), bool)
    for start in _UNPLAIN_STARTS:
        is_other[starting_with(keys, start)] = True
    sized = np.flatnonzero((keys.lengths == _SIZES["int"]) | (keys.lengths == _SIZES["long"]))
    is_other[sized[keys.array[keys.starts[sized]] < ord("\t")]] = True
    return np.flatnonzero(is_other)


class _BadKeyError(LivefitError):
    pass


def _as_text(keys: BinaryArray, rejects: Rejects) -> pl.Series:
    column = text_column(MESSAGE_KEY, keys, found := Rejects())
    for index, reason in found.items():
        rejects.setdefault(index, _unreadable(reason, keys.item(index) or b""))
    return column


def _unreadable(problem: str, key: bytes) -> str:
    fixes = (f"if it is a number, say --key-format {f}" for f in _SIZES if _SIZES[f] == len(key))
    return about_cell(problem, key.hex(), next(fixes, ""))


def _simplest(value: Any) -> Any:
    """A record of one field stands for that field, and a larger one for its JSON."""
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    if isinstance(value, dict | list):
        return json.dumps(_plain(value), default=str)
    return _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, Logical):
        return value.converted(MESSAGE_KEY) if value.is_avro_s_own else _plain(value.value)
    return (
        int(value) if isinstance(value, Numeral) and re.fullmatch(r"-?\d{1,40}", value) else value
    )
