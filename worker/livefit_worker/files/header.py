"""Matching a model's fields to a table's column names."""

import csv
import io
from collections.abc import Sequence
from typing import NamedTuple

from livefit.errors import LivefitError, no_such_field
from livefit_worker.fields import MESSAGE_KEY, MESSAGE_TIME, Fields
from livefit_worker.files.blocks import MAX_ROW_BYTES
from livefit_worker.files.text import ENCODING_HINT

SEPARATORS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 50
_UNDECODED = "\ufffd"


class Header(NamedTuple):
    found: int  # how many of the fields it has
    names: list[str]
    separator: str
    read_ahead: bytes = b""


def refuse_message_parts(fields: Fields) -> None:
    for field in {MESSAGE_KEY, MESSAGE_TIME}.intersection(fields.names):
        raise LivefitError(f"{field} is part of a Kafka message: for a file, name a field")


def match_columns(names: Sequence[str], fields: Fields) -> dict[str, int]:
    """The column that holds each field."""
    refuse_message_parts(fields)
    names = respelt(names, fields.names)
    for field in fields.names:
        is_garbled = _UNDECODED in (field if field in names else "".join(names))
        if is_garbled and (field in names or field in fields.needed) and not field.isascii():
            raise LivefitError(ENCODING_HINT)
        if field not in names and field in fields.needed:
            raise LivefitError(no_such_field(field, names))
        if names.count(field) > 1:
            raise LivefitError(f"{names.count(field)} columns are named {field!r}: rename one")
    return {field: names.index(field) for field in fields.names if field in names}


def find_header(stream: io.BufferedReader, fields: list[str]) -> Header:
    """Read past any title.

    When no line has every field, or there are none to look for, the closest and widest is taken.
    """
    candidates: list[Header] = []
    lines: list[bytes] = []
    while len(candidates) < MAX_LINES_ABOVE_HEADER:
        if len(lines) == len(candidates):
            lines += stream.readline(MAX_ROW_BYTES).splitlines(keepends=True)
            if len(lines) == len(candidates):
                break
        line = lines[len(candidates)].decode(errors="replace")[: csv.field_size_limit()]
        splits = ((next(csv.reader([line], delimiter=s), []), s) for s in SEPARATORS)
        headers = (Header(len({*fields} & {*respelt(n, fields)}), n, s) for n, s in splits)
        candidates.append(best := max(headers, key=_closeness))
        if fields and best.found == len(fields):
            break
    if not any(candidate.names for candidate in candidates):
        raise LivefitError("the file is empty")
    best = max(candidates, key=_closeness)
    return best._replace(read_ahead=b"".join(lines[candidates.index(best) + 1 :]))


def _closeness(header: Header) -> tuple[int, int]:
    return header.found, sum(1 for name in header.names if not name.strip()[:1].isdigit() and name)


def respelt(names: Sequence[str], fields: list[str]) -> list[str]:
    """Column names as the model spells them, where they differ only in case or spaces."""
    spelling = {_plain(field): field for field in fields if field not in names}
    return [name if name in fields else spelling.get(_plain(name), name.strip()) for name in names]


def _plain(name: str) -> str:
    return "_".join(name.strip().strip('"').casefold().split())
