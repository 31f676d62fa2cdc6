"""From fields to rows z = (1, x₁ … xₚ, y) in double-double."""

import math

import numpy as np

from livefit import double_double as dd
from livefit.formula import Formula
from livefit.jit import Floats, Ints, kernel
from livefit.values import Faults

SMALLEST, LARGEST = 1e-100, 1e100
"""The magnitudes, besides 0, whose products and sums keep every digit."""


class Design:
    """The columns of a formula. Column 0 is the constant, with or without an intercept."""

    def __init__(self, formula: Formula) -> None:
        self.formula = formula
        self.fields = formula.fields
        columns = [*formula.terms, formula.target]
        self.names = ["Intercept", *(term.name for term in columns)]
        self._recipes = np.array([(self.fields.index(term.field), term.power) for term in columns])

    def rows(self, values: Floats) -> tuple[Floats, Faults]:
        """Turn (fields, count) values into (count, 2, width) rows. NaN stays NaN."""
        rows = np.empty((values.shape[1], 2, len(self.names)))
        out_of_range = np.zeros(len(rows), np.int64)
        if not _expand(values, self._recipes, rows, out_of_range):
            return rows, {}
        limits = f"is out of range ({SMALLEST:g} to {LARGEST:g} in size, or 0)"
        bad = np.flatnonzero(out_of_range).tolist()
        return rows, {i: f"{self.names[out_of_range[i]]} {limits}" for i in bad}


@kernel
def _expand(values: Floats, recipes: Ints, rows: Floats, out_of_range: Ints) -> bool:
    """Powers are taken in double-double: rounding them first costs Filip's problem six digits."""
    any_bad = False
    for i in range(len(rows)):
        rows[i, 0, 0], rows[i, 1, 0] = 1.0, 0.0
        for j in range(len(recipes)):
            value = values[recipes[j, 0], i]
            term = (value, 0.0)
            for _ in range(1, recipes[j, 1]):
                term = dd.multiply(term, (value, 0.0))
            rows[i, 0, j + 1], rows[i, 1, j + 1] = term
            if not SMALLEST <= abs(term[0]) <= LARGEST and value != 0 and not math.isnan(value):
                out_of_range[i], any_bad = j + 1, True
    return any_bad
