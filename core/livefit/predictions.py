"""Predictions as users see them."""

import math
from typing import NamedTuple

import polars as pl

from livefit.jit import Floats

STATUSES = ("ok", "undetermined", "missing_feature")
OK, UNDETERMINED, MISSING_FEATURE = range(3)
_STATUS_COLUMN = pl.Series("status", STATUSES, pl.Enum(STATUSES))


class Prediction(NamedTuple):
    """A prediction with its 95% interval, from `n` earlier rows."""

    prediction: float | None
    lower: float | None
    upper: float | None
    n: int
    status: str


def as_prediction(results: Floats) -> Prediction:
    """The one row of a kernel's results."""
    prediction, lower, upper, n, status = results.ravel().tolist()
    return Prediction(
        prediction if math.isfinite(prediction) else None,
        lower if math.isfinite(lower) else None,
        upper if math.isfinite(upper) else None,
        int(n),
        STATUSES[int(status)],
    )


def as_columns(results: Floats) -> list[pl.Series]:
    """A kernel's results, with a column for each field of `Prediction`."""
    numbers = zip(Prediction._fields, results[:3], strict=False)
    return [
        *(pl.Series(name, values, nan_to_null=True) for name, values in numbers),
        pl.Series("n", results[3].astype(int)),
        _STATUS_COLUMN.gather(results[4].astype("u4")),
    ]
