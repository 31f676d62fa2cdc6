"""One exact regression, fed rows or frames."""

import json
import math
from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np
import polars as pl

from livefit.documents import Fit
from livefit.envelope import seal, unseal
from livefit.errors import LivefitError, no_such_field
from livefit.formula import parse
from livefit.jit import Floats
from livefit.models import Models
from livefit.predictions import Prediction, as_columns, as_prediction
from livefit.values import Faults, number, numbers

Row = Mapping[str, Any]
Frame = Any
"""A polars or pandas DataFrame, or a mapping from field names to columns."""

_ONLY_SLOT = np.zeros(1, np.int64)


class Regression:
    """Least squares over every row learnt so far, in constant memory.

    >>> model = Regression("y ~ x")
    >>> model.learn_many({"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
    >>> model.fit().equation
    'y = 2.2 + 0.6 x'
    >>> round(model.predict_one({"x": 6}).prediction, 9)
    5.8

    A row with a missing value (None, NaN, "NA") is not learnt. An absent field or a value that is
    not a usable number raises `LivefitError`, and nothing from that call is learnt.
    """

    def __init__(self, formula: str) -> None:
        self._formula = parse(formula)
        self._start()

    @property
    def formula(self) -> str:
        """The formula, with `.` spelt out once data has arrived."""
        return str(self._formula)

    @property
    def sums(self) -> dict[str, float]:
        """The running sums by name: `n`, `sum(x)`, `sum(x*y)` and so on."""
        return self._models.fits([None], with_sums=True)[0].sums or {}

    def learn_one(self, row: Row) -> None:
        self._one(row, learn=True)

    def predict_one(self, row: Row) -> Prediction:
        return as_prediction(self._one(row, learn=False))

    def learn_many(self, frame: Frame) -> None:
        self._many(frame, learn=True)

    def predict_many(self, frame: Frame) -> pl.DataFrame:
        return pl.DataFrame(as_columns(self._many(frame, learn=False)))

    def predict_learn_many(self, frame: Frame) -> pl.DataFrame:
        """Predict each row from the rows before it, then learn it."""
        return pl.DataFrame(as_columns(self._many(frame, learn=True)))

    def fit(self) -> Fit:
        """Refit now. Print the result for a summary table."""
        return self._models.fits([None])[0]

    def __add__(self, other: "Regression") -> Self:
        """The model of both models' rows."""
        if self._formula != other._formula:
            raise LivefitError(f"cannot add a model of {other.formula} to one of {self.formula}")
        merged = self.from_bytes(self.to_bytes())
        merged._models.absorb(other._models)
        return merged

    def to_bytes(self) -> bytes:
        header = json.dumps({"formula": self.formula}).encode()
        return seal(header + b"\n" + self._models.save(_ONLY_SLOT)[None])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        header, _, state = unseal(data).partition(b"\n")
        model = cls(json.loads(header)["formula"])
        model._models.load({None: state})
        return model

    def __repr__(self) -> str:
        return f"Regression({self.formula!r})"

    def _start(self) -> None:
        self._models = Models(self._formula)
        self._models.slots([None])
        self._has_dot = self._formula.has_dot

    def _fields(self, available: Collection[str], learn: bool) -> list[str]:
        """The fields to read. Predicting does not read the target."""
        if self._has_dot:
            self._formula = self._formula.resolve(available)
            self._start()
        fields = self._models.design.fields
        fields = fields if learn else fields[:-1]
        for field in fields:
            if field not in available:
                raise LivefitError(no_such_field(field, available))
        return fields

    def _one(self, row: Row, learn: bool) -> Floats:
        cells = [number(field, row[field]) for field in self._fields(row.keys(), learn)]
        values = np.array(cells if learn else [*cells, math.nan]).reshape(-1, 1)
        rows, faults = self._models.design.rows(values)
        if faults:
            raise LivefitError(faults[0])
        return self._models.predict_learn(_ONLY_SLOT, rows, learn)

    def _many(self, frame: Frame, learn: bool) -> Floats:
        names = list(frame.columns if hasattr(frame, "columns") else frame)
        faults: Faults = {}
        columns = [numbers(field, frame[field], faults) for field in self._fields(names, learn)]
        count = len(frame[names[0]]) if names else 0
        if any(len(column) != count for column in columns):
            raise LivefitError("the columns differ in length")
        values = np.stack(columns if learn else [*columns, np.full(count, np.nan)])
        rows, out_of_range = self._models.design.rows(values)
        if faults := out_of_range | faults:
            raise LivefitError(f"row {min(faults)}: {faults[min(faults)]}")
        return self._models.predict_learn(np.zeros(count, np.int64), rows, learn)
