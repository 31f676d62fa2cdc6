"""From values to rows, making columns for new levels as they arrive."""

from collections.abc import Callable

import numpy as np

from livefit.design import program, rows
from livefit.design.inputs import Inputs
from livefit.design.layout import Layout, Levels, column_count
from livefit.design.values import Rejects, level
from livefit.errors import Circumstance, about_cell
from livefit.formula.expressions import Field, Lag, field_of, spell
from livefit.formula.parser import parse
from livefit.formula.terms import MAX_COLUMNS
from livefit.jit import Floats
from livefit.options import Options

RoomCheck = Callable[[int], str | None]
"""Given a number of columns, the reason why the models cannot have so many, if there is one."""


class Design:
    """Builds the design matrix of a formula, with a column for each level met so far."""

    def __init__(self, options: Options) -> None:
        self.formula, self.inputs = parse(options.formula), Inputs(options)
        self._max_levels = options.max_levels
        self._categories = self.formula.categories
        self.category_rows = [self.inputs.sources.index(c) for c in self._categories]
        self.use(Layout(self.formula, [[] for _ in self._categories]))

    def rows(
        self,
        values: Floats,
        texts: list[str],
        learn: bool = False,
        awaits_label: bool = False,
        room: RoomCheck | None = None,
    ) -> tuple[Floats, Rejects]:
        """Rows (see `livefit.design.rows`), good until the next call, and their rejects.

        `layout` changes if they bring new levels. Without `room`, those meet no limit.
        """
        if not self._categories:
            return self._evaluate(values)
        indexes = values[self.category_rows]
        z, rejects = self._evaluate(self._ranked(values, indexes, texts))
        if not learn or not (values[self.category_rows] == program.UNSEEN).any():
            return z, rejects
        # Only a row that will be learnt earns its level a column.
        earning = (values[self.category_rows] == program.UNSEEN).any(axis=0)
        earning &= (z[:, *rows.KIND] != rows.INCOMPLETE) & (
            self.inputs.labelled(values) | awaits_label
        )
        earning[list(rejects)] = False
        if not earning.any():
            return z, rejects
        refused = self._admit(np.flatnonzero(earning), indexes, texts, room)
        z, rejects = self._evaluate(self._ranked(values, indexes, texts))
        return z, refused | rejects

    def include(self, levels: Levels) -> None:
        """Make columns for these levels, whatever the limits: some model has learnt them."""
        merged = [{*ours, *theirs} for ours, theirs in zip(self.layout.levels, levels, strict=True)]
        if list(map(len, merged)) != list(map(len, self.layout.levels)):
            self.use(Layout(self.formula, list(map(list, merged))))

    def use(self, layout: Layout) -> None:
        self.layout = layout
        self._z = self._buffer = np.empty((0, 2, self.layout.width + rows.EXTRA_COLUMNS))
        self._codes = np.empty(0, np.int64)
        self._program = program.compile_terms(self.layout)
        # A stored level may have a spelling that `level` would not give it.
        self._ranks = [
            {spelling(text): i for spelling in (level, str) for i, text in enumerate(texts)}
            for texts in self.layout.levels
        ]

    def _ranked(self, values: Floats, indexes: Floats, texts: list[str]) -> Floats:
        for row, ranks, found in zip(self.category_rows, self._ranks, indexes, strict=True):
            table = np.array([*(ranks.get(text, program.UNSEEN) for text in texts), np.nan])
            values[row] = table[np.where(np.isnan(found), -1, found).astype(int)]
        return values

    def _admit(
        self, candidates: np.ndarray, indexes: Floats, texts: list[str], room: RoomCheck | None
    ) -> Rejects:
        """Take levels in order of arrival, for as long as they fit. Returns the rows refused."""
        levels = [set(texts) for texts in self.layout.levels]
        found, kinds = indexes[:, candidates].astype(int), np.zeros(len(candidates), int)
        for of_category in found:  # rows with the same levels are of one kind
            combined = kinds * len(texts) + of_category
            _, firsts, kinds = np.unique(combined, return_index=True, return_inverse=True)
        reasons = {
            kinds[first]: self._add(levels, [texts[index] for index in found[:, first]], room)
            for first in np.sort(firsts)
        }
        refused = np.isin(kinds, [kind for kind, reason in reasons.items() if reason])
        rows_and_kinds = zip(candidates[refused].tolist(), kinds[refused].tolist(), strict=True)
        rejects: Rejects = {
            row: reason for row, kind in rows_and_kinds if (reason := reasons[kind])
        }
        self.include(list(map(list, levels)))
        return rejects

    def _add(self, levels: list[set[str]], of_row: list[str], room: RoomCheck | None) -> str | None:
        counts = [
            len(known) + (text not in known) for known, text in zip(levels, of_row, strict=True)
        ]
        for category, known, count, text in zip(
            self._categories, levels, counts, of_row, strict=True
        ):
            if count > len(known) and room:
                name = spell(category, quoted=False)
                if count > self._max_levels:
                    problem = f"{name} has {self._max_levels} levels already, and a new one"
                    return Circumstance(about_cell(problem, text, "raise --max-levels"))
                if (columns := column_count(self.formula, counts)) > MAX_COLUMNS:
                    return Circumstance(
                        f"a new level of {name} would take the model past {MAX_COLUMNS} columns"
                    )
                if reason := room(columns + 2):
                    return reason
        for known, text in zip(levels, of_row, strict=True):
            known.add(text)
        return None

    def _evaluate(self, values: Floats) -> tuple[Floats, Rejects]:
        count = values.shape[1]
        if len(self._codes) != count:
            if len(self._buffer) < count:
                self._buffer = np.empty((count, *self._buffer.shape[1:]))
            self._z, self._codes = self._buffer[:count], np.empty(count, np.int64)
        z, codes = self._z, self._codes
        if not program.evaluate(self._program, program.new_stack(self._program), values, z, codes):
            return z, {}
        rejected = np.flatnonzero(codes).tolist()
        return z, {row: self._explain(int(codes[row]), values[:, row]) for row in rejected}

    def _explain(self, code: int, values: Floats) -> str:
        term = [*self.formula.terms, self.formula.target][abs(code) - 1]
        problem = f"is out of range ({program.SMALLEST:g} to {program.LARGEST:g} in size, or 0)"
        if code < 0:
            problem = "is undefined: a value is outside a function's domain, or overflows"
        cells = (
            f"{field_of(source)} = {values[self.inputs.sources.index(source)]:g}"
            for source in dict.fromkeys(term.inputs)
            if isinstance(source, Field | Lag)
        )
        return about_cell(f"{term.name} {problem}", ", ".join(cells))
