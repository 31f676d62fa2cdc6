"""Matching a model's fields to a table's column names."""

import csv
import io
from collections.abc import Sequence

from livefit.errors import LivefitError, no_such_field
from livefit_worker.files.blocks import MAX_ROW_BYTES
from livefit_worker.settings import ModelSettings

SEPARATORS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 50


def match_columns(
    names: Sequence[str], model: ModelSettings
) -> tuple[ModelSettings, dict[str, int]]:
    """The model with `.` spelt out, and the column that holds each of its fields."""
    names = _respelt(names, model.fields)
    for field in model.fields:
        if field not in names and field not in model.optional_fields:
            raise LivefitError(no_such_field(field, names))
    model = model.resolved(names)
    for field in model.fields:
        if names.count(field) > 1:
            raise LivefitError(f"{names.count(field)} columns are named {field!r}: rename one")
    return model, {field: names.index(field) for field in model.fields if field in names}


def find_header(stream: io.BufferedReader, fields: list[str]) -> tuple[list[str], str, bytes]:
    """Read past any title: the header's names, its separator, and the bytes read beyond it.

    When no line has every field, the one that comes closest is taken, to report against.
    """
    candidates: list[tuple[int, list[str], str]] = []
    lines: list[bytes] = []
    for _ in range(MAX_LINES_ABOVE_HEADER):
        lines = lines or stream.readline(MAX_ROW_BYTES).splitlines(keepends=True)
        if not lines:
            break
        line = lines.pop(0).decode(errors="replace")[: csv.field_size_limit()]
        splits = [(next(csv.reader([line], delimiter=s), []), s) for s in SEPARATORS]
        scored = [(len(set(fields) & set(_respelt(n, fields))), n, s) for n, s in splits]
        found, names, separator = best = max(scored, key=_closeness)
        if found == len(fields):
            return names, separator, b"".join(lines)
        candidates.append(best)
    if not any(names for _, names, _ in candidates):
        raise LivefitError("the file is empty")
    _, names, separator = max(candidates, key=_closeness)
    return names, separator, b""


def _closeness(candidate: tuple[int, list[str], str]) -> tuple[int, int]:
    return candidate[0], len(candidate[1])


def _respelt(names: Sequence[str], fields: list[str]) -> list[str]:
    """Column names as the model spells them, where they differ only in case or outer spaces."""
    spelling = {field.casefold(): field for field in fields if field not in names}
    return [
        name if name in fields else spelling.get(name.strip().casefold(), name.strip())
        for name in names
    ]
