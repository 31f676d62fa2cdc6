"""Matching a model's fields to a table's column names."""

import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from livefit.errors import LivefitError, no_such_field
from livefit_worker.files.blocks import MAX_ROW_BYTES
from livefit_worker.files.charsets import ENCODING_HINT
from livefit_worker.settings.fields import MESSAGE_KEY, MESSAGE_TIME, Fields

SEPARATORS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 50
_UNDECODED = "\ufffd"


class Header(NamedTuple):
    """A table's column names, and where they were found."""

    found: int  # how many of the fields it has
    names: list[str]
    separator: str
    read_ahead: bytes = b""
    above: Sequence[bytes] = ()  # the lines of any title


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
    """Read past any title. If no line has every field, the closest is taken, to report on."""
    candidates: list[list[Header]] = []  # for each line, by each separator
    lines: list[bytes] = []
    while len(candidates) < MAX_LINES_ABOVE_HEADER:
        if len(lines) == len(candidates):
            lines += stream.readline(MAX_ROW_BYTES).splitlines(keepends=True)
            if len(lines) == len(candidates):
                break
        line = lines[len(candidates)].decode(errors="replace")[: csv.field_size_limit()]
        splits = ((next(csv.reader([line], delimiter=s), []), s) for s in SEPARATORS)
        candidates.append([Header(len({*fields} & {*respelt(n, fields)}), n, s) for n, s in splits])
        if fields and max(candidates[-1], key=_closeness).found == len(fields):
            break
    if not any(line[0].names for line in candidates):
        raise LivefitError("the file is empty")
    closest = [max(line, key=_closeness) for line in candidates]
    if fields:
        best = closest[index := closest.index(max(closest, key=_closeness))]
    else:
        index, best = _by_shape(candidates)
    return best._replace(read_ahead=b"".join(lines[index + 1 :]), above=lines[:index])


def _closeness(header: Header) -> tuple[int, int]:
    return header.found, len(header.names)


def _by_shape(candidates: list[list[Header]]) -> tuple[int, Header]:
    """Of the lines of the usual width, the last before any that has a number."""
    filled = [(i, h) for i, line in enumerate(candidates) for h in line if "".join(h.names).strip()]
    shapes = Counter((h.separator, len(h.names)) for _, h in filled)
    usual = max(shapes, key=lambda shape: (shape[1] > 1, shapes[shape], shape[0] != ","))
    rows = [(i, h) for i, h in filled if (h.separator, len(h.names)) == usual]
    has_number = (any(re.match(r"\s*[+-]?\.?\d", name) for name in h.names) for _, h in rows)
    return rows[max(next(itertools.compress(itertools.count(), has_number), 0) - 1, 0)]


def respelt(names: Sequence[str], fields: list[str]) -> list[str]:
    """Column names as the model spells them, where they differ only in case or spaces."""
    spelling = {plain_name(field): field for field in fields if field not in names}
    return [
        name if name in fields else spelling.get(plain_name(name), name.strip()) for name in names
    ]


def plain_name(name: str) -> str:
    """The same for all spellings that differ only in case, spaces or Unicode form."""
    name = unicodedata.normalize("NFC", name)
    return "_".join(name.strip().strip('"').casefold().split())
