"""A row and a label as they wait, and as one row again.

A row waits as its values, so that its lags and levels are those it was predicted with, and with the
predictions that were published, which are what its label scores.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from livefit import results as out
from livefit.design.matrix import Design
from livefit.design.values import Rejects
from livefit.formula.expressions import field_of
from livefit.jit import Floats, Ints
from livefit.join.buffer import JoinBuffer


class Pending:
    """The two buffers of a join: rows that wait for labels, and labels that wait for rows."""

    def __init__(self, design: Design, result_size: int) -> None:
        self._design, formula = design, design.formula
        self._fields, sources = formula.label_fields, formula.inputs
        self._late = [row for row, s in enumerate(sources) if field_of(s) in self._fields]
        self._categories = [sources.index(category) for category in formula.categories]
        self._size, self._result_size = len(sources) + 2, result_size
        self._scored = [*out.SCORED, *range(out.SIZE, self._result_size), *out.LATER_SCORED]
        self.rows = JoinBuffer(self._size + len(self._scored), 1 + len(self._categories))
        """Its objects are the key, then the levels."""
        self.labels = JoinBuffer(len(self._late), 1, pl.Binary)
        """Its object is the dead letter."""

    def read_labels(self, columns: Mapping[str, Any], count: int, rejects: Rejects) -> Floats:
        """A label that could not be learnt is rejected now, so that its row waits for another."""
        columns = {field: columns[field] for field in self._fields}
        values, texts = self._design.inputs.read(columns, count, rejects, learn=False)
        for index, reason in self._design.rows(values, texts, learn=False)[1].items():
            rejects.setdefault(index, reason)
        targets = values[self._late].T
        for index, column in np.argwhere(np.isnan(targets)).tolist():
            rejects.setdefault(index, f"{self._fields[column]} is missing")
        return targets

    def put_rows(self, slots: Ints, values: Floats, texts: list[str], keys: np.ndarray) -> None:
        self.rows.numbers[slots, : self._size] = values.T
        self.rows.objects[slots, 0] = keys
        levels = np.array([*texts, None], object)
        for column, indexes in enumerate(values[self._categories], 1):
            self.rows.objects[slots, column] = levels[np.nan_to_num(indexes, nan=-1).astype(int)]

    def put_results(self, slots: Ints, results: Floats) -> None:
        self.rows.numbers[slots, self._size :] = results[self._scored].T

    def spoil(self, slots: list[int]) -> None:
        """So that no label makes these rows learnt."""
        self.rows.numbers[slots, : self._size - 2] = np.nan

    def values(self, slots: Ints, labels: Ints) -> tuple[Floats, list[str], pl.Series]:
        """With their texts and keys. `labels` has a label's slot, or -1, for each row."""
        values, objects = self.rows.numbers[slots, : self._size].T, self.rows.objects[slots].T
        for row, targets in zip(
            self._late, self.labels.numbers[labels[labels >= 0]].T, strict=True
        ):
            values[row, labels >= 0] = targets
        indexes: dict[str, int] = {}
        for row, levels in zip(self._categories, objects[1:].tolist(), strict=True):
            values[row] = [
                np.nan if text is None else indexes.setdefault(text, len(indexes))
                for text in levels
            ]
        return values, list(indexes), pl.Series(objects[0].tolist(), dtype=pl.String)

    def results(self, slots: Ints) -> Floats:
        """As much of them as scoring needs."""
        results = np.empty((self._result_size, len(slots)))
        results[self._scored] = self.rows.numbers[slots, self._size :].T
        mirrored = 2 * results[out.PREDICTION] - results[out.UPPER]
        results[out.LOWER] = np.where(np.isnan(results[out.LOWER]), mirrored, results[out.LOWER])
        return results
