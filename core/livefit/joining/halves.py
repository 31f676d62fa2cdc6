"""A row and a label as they wait, and as one row again.

A row waits as its values, so that its lags and levels are those it was predicted with, and with the
predictions that were published, which are what its label scores.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from livefit.jit import Floats, Ints
from livefit.joining.waiting import Waiting
from livefit.models import Models
from livefit.reports import predictions as out
from livefit.terms.expressions import field_of
from livefit.terms.values import Faults


class Halves:
    def __init__(self, models: Models) -> None:
        self._design, formula = models.design, models.design.formula
        self._fields, sources = formula.label_fields, formula.inputs
        self._late = [row for row, s in enumerate(sources) if field_of(s) in self._fields]
        self._categories = [sources.index(category) for category in formula.categories]
        self._size, self._result_size = len(sources) + 2, len(models.new_results(0))
        self._scored = [*out.SCORED, *range(out.SIZE, self._result_size)]
        self.rows = Waiting(self._size + len(self._scored), 1 + len(self._categories))
        """Its objects are the key, then the levels."""
        self.labels = Waiting(len(self._late), 1, pl.Binary)
        """Its object is the receipt."""

    def read_labels(self, columns: Mapping[str, Any], count: int, faults: Faults) -> Floats:
        """A label that could not be learnt is a fault now, so that its row waits for another."""
        columns = {field: columns[field] for field in self._fields}
        values, texts = self._design.inputs.read(columns, count, faults, learn=False)
        for index, reason in self._design.rows(values, texts, learn=False)[1].items():
            faults.setdefault(index, reason)
        targets = values[self._late].T
        for index, column in np.argwhere(np.isnan(targets)).tolist():
            faults.setdefault(index, f"{self._fields[column]} is missing")
        return targets

    def put_rows(self, places: Ints, values: Floats, texts: list[str], keys: np.ndarray) -> None:
        self.rows.numbers[places, : self._size] = values.T
        self.rows.objects[places, 0] = keys
        levels = np.array([*texts, None], object)
        for column, indexes in enumerate(values[self._categories], 1):
            self.rows.objects[places, column] = levels[np.nan_to_num(indexes, nan=-1).astype(int)]

    def put_results(self, places: Ints, results: Floats) -> None:
        self.rows.numbers[places, self._size :] = results[self._scored].T

    def spoil(self, places: list[int]) -> None:
        """So that no label makes these rows learnt."""
        self.rows.numbers[places, : self._size - 2] = np.nan

    def values(self, places: Ints, labels: Ints) -> tuple[Floats, list[str], pl.Series]:
        """With their texts and keys. `labels` has a label's place, or -1, for each row."""
        values, objects = self.rows.numbers[places, : self._size].T, self.rows.objects[places].T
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

    def results(self, places: Ints) -> Floats:
        """As much of them as scoring needs."""
        results = np.empty((self._result_size, len(places)))
        results[self._scored] = self.rows.numbers[places, self._size :].T
        return results
