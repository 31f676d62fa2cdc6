"""The quick way through JSON: the kernel, for plain messages and for Debezium's new rows."""

import json
from typing import Any

import numpy as np
import polars as pl

from livefit.design.values import Rejects, label
from livefit.errors import LivefitError
from livefit.jit import Ints
from livefit_worker.columns.binary import NULL, BinaryArray
from livefit_worker.serde import connect
from livefit_worker.serde.cells import text_column
from livefit_worker.serde.extract import Cells, Wanted, extract


class FastPath:
    """Reads all the JSON messages of a batch that the kernel is sure of."""

    def __init__(self, fields: list[str], as_text: list[bool], unwraps: bool) -> None:
        self._fields, self._as_text = fields, as_text
        flags = [*connect.FLATTENED_FLAGS, *([] if unwraps else ["op", "payload.op"])]
        extra = [flag for flag in flags if flag not in fields]
        self._plain = Wanted.of(fields + extra, as_text + [True] * len(extra))
        self._flags = [
            i for i, name in enumerate(fields + extra) if name in flags and self._plain.as_text[i]
        ]
        # A field such as `ts_ms` is the row's if it has one, and else the event's.
        self._about = [j for j, name in enumerate(fields) if connect.is_about_the_event(name)]
        in_event = [*(f"after.{name}" for name in fields), "op"]
        self._events = Wanted.of(in_event, [*as_text, True]) if unwraps else None

    def read(
        self, bodies: BinaryArray, is_json: np.ndarray, rejects: Rejects
    ) -> tuple[dict[str, Any], np.ndarray]:
        """The columns, and which messages they have. The others' cells are missing."""
        count, (cells, done) = len(self._fields), _extract(bodies, self._plain)
        done &= is_json
        for flag in self._flags:
            done &= ~_begins_with(bodies, cells, flag, connect.REFUSED_INITIALS)
        empty = self._without_fields(cells, np.flatnonzero(done))
        done[empty] = False
        if self._events and len(empty):
            rows, is_row = _extract(events := bodies.take(empty), self._events)
            is_row &= _begins_with(events, rows, count, list(b"cr")) & (rows.lengths[count] == 1)
            is_row[self._without_fields(rows, np.flatnonzero(is_row))] = False
            done[empty] = is_row
            for j in range(count):
                taken = self._has(rows, j) if j in self._about else slice(None)
                for ours, theirs in zip(cells, rows, strict=True):
                    ours[j, empty[taken]] = theirs[j, taken]
        others = np.flatnonzero(~done)
        cells.numbers[:, others] = np.nan
        columns: dict[str, Any] = dict(zip(self._fields, cells.numbers, strict=False))
        for j, field in enumerate(self._fields):
            if self._as_text[j]:
                cells.lengths[j, others] = NULL
                strings = BinaryArray(bodies.data, cells.starts[j], cells.lengths[j])
                escaped = np.flatnonzero(cells.numbers[j] == 1)
                columns[field] = _unescaped(
                    field, text_column(field, strings, rejects), escaped, rejects
                )
        return columns, done

    def _without_fields(self, cells: Cells, indexes: Ints) -> Ints:
        """Those of these messages in which the kernel found none, as happens in an envelope."""
        for j in range(len(self._fields)):
            if len(indexes) and j not in self._about:
                indexes = indexes[~self._has(cells, j)[indexes]]
        return indexes

    def _has(self, cells: Cells, j: int) -> np.ndarray:
        return np.asarray(
            cells.lengths[j] != NULL if self._as_text[j] else ~np.isnan(cells.numbers[j])
        )


def _extract(bodies: BinaryArray, wanted: Wanted) -> tuple[Cells, np.ndarray]:
    shape = len(wanted.as_text), len(bodies.starts)
    cells = Cells(np.full(shape, np.nan), np.empty(shape, int), np.empty(shape, int))
    cells.lengths[wanted.as_text] = NULL
    return cells, extract(*bodies.parts, wanted, cells)


def _begins_with(bodies: BinaryArray, cells: Cells, field: int, initials: list[int]) -> np.ndarray:
    found: np.ndarray = cells.lengths[field] > 0
    if found.any():
        is_escaped = cells.numbers[field, found] == 1
        found[found] = np.isin(bodies.array[cells.starts[field, found]], initials) | is_escaped
    return found


def _unescaped(field: str, texts: pl.Series, indexes: Ints, rejects: Rejects) -> pl.Series:
    if not len(indexes):
        return texts
    written, meant = texts[indexes], {}
    for text in written.drop_nulls().unique().to_list():
        try:
            meant[text] = label(field, json.loads(f'"{text}"'))
        except LivefitError as error:
            for index in indexes[(written == text).fill_null(False).to_numpy()].tolist():
                rejects.setdefault(index, str(error))
    return texts.scatter(
        indexes, written.replace_strict(meant, default=None, return_dtype=pl.String)
    )
