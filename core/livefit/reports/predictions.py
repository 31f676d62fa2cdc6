"""Predictions as users see them, from the array of results that the kernel fills."""

import math
from typing import NamedTuple

import polars as pl

from livefit.jit import Floats

PREDICTION, LOWER, UPPER, ACTUAL, Z_SCORE, N, STATUS, LEARNT, ALARM, WILD = range(SIZE := 10)
"""The results' rows. The last three say what the row set off: how many rows were learnt, a drift
alarm's direction, and whether an earlier row's time turned out wild."""

STATUSES = ("ok", "undetermined", "missing_feature")
OK, UNDETERMINED, MISSING_FEATURE = range(3)
_STATUS_COLUMN = pl.Series("status", STATUSES, pl.Enum(STATUSES))


class Prediction(NamedTuple):
    """A prediction with its interval, from `n` earlier rows."""

    prediction: float | None
    lower: float | None
    upper: float | None
    n: int
    status: str


def as_prediction(results: Floats) -> Prediction:
    """The one row of a kernel's results."""
    prediction, lower, upper, _, _, n, status, *_ = results.ravel().tolist()
    return Prediction(
        prediction if math.isfinite(prediction) else None,
        lower if math.isfinite(lower) else None,
        upper if math.isfinite(upper) else None,
        int(n),
        STATUSES[int(status)],
    )


def as_columns(results: Floats) -> list[pl.Series]:
    numbers = zip(("prediction", "lower", "upper", "actual", "z_score"), results, strict=False)
    return [
        *(pl.Series(name, values, nan_to_null=True) for name, values in numbers),
        pl.Series("n", results[N].astype(int)),
        _STATUS_COLUMN.gather(results[STATUS].astype("u4")),
    ]
