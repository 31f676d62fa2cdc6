"""The array of results that learners fill, and predictions as users see them."""

import math
import struct
from typing import NamedTuple

import numpy as np
import polars as pl

from livefit.jit import Floats

PREDICTION, LOWER, UPPER, ACTUAL, Z_SCORE, DEVIATION, N, STATUS = range(8)
NUMBER, ALARM, OUTLIER, LEARNT, LEARNING, WILD, LATE = range(8, SIZE := 15)
"""The results' rows, after which comes one for the predictions of each of `Options.others`.

NUMBER is the row's among those of its model. ALARM is what `livefit.learn.drift.watch` found, if
that is news. OUTLIER is a column with a gross value; minus one with a mark; or the width plus one
in which an earlier value was gross. LEARNT, WILD and LATE are the changes in those counts, which
fall when a row shows that earlier ones were misjudged.
"""
SHOWN = PREDICTION, LOWER, UPPER, ACTUAL, Z_SCORE, N, STATUS, LEARNING
SCORED = PREDICTION, UPPER, DEVIATION, STATUS
LATER_SCORED = LOWER, NUMBER
"""What scoring needs of a prediction. Older waiting rows were stored without the second group."""
DISCOUNTED, STARTED_AGAIN = 1, 2
"""The bits that Huber's loss puts in OUTLIER, until the row is assessed."""

STATUSES = ("ok", "undetermined", "missing_feature", "extrapolated")
OK, UNDETERMINED, MISSING_FEATURE, EXTRAPOLATED = range(4)
_STATUS_COLUMN = pl.Series("status", STATUSES, pl.Enum(STATUSES))

UNLEARNT = ("missing_feature", "no_target", "zero_weight", "too_old", "wild_time", "outlier")
"""Why a row that has a prediction is not learnt."""
LEARNINGS = ("learnt", *UNLEARNT, "provisional", "awaits_label")
LACKS_FEATURE, NO_TARGET, ZERO_WEIGHT, TOO_OLD, WILD_TIME, IS_OUTLIER = range(1, 7)
PROVISIONAL, AWAITS_LABEL = range(7, 9)
_LEARNING_COLUMN = pl.Series("learning", LEARNINGS, pl.Enum(LEARNINGS))
_read_result = struct.Struct("3d24x2d").unpack_from


class Prediction(NamedTuple):
    """A prediction with its interval, from `n` earlier rows."""

    prediction: float | None
    lower: float | None
    upper: float | None
    n: int
    status: str


def as_prediction(results: memoryview) -> Prediction:
    """The one row of a kernel's results."""
    prediction, lower, upper, n, status = _read_result(results)
    if not math.isfinite(prediction + lower + upper):
        prediction, lower, upper = (
            v if math.isfinite(v) else None for v in (prediction, lower, upper)
        )
    return tuple.__new__(Prediction, (prediction, lower, upper, int(n), STATUSES[int(status)]))


def publish_other(results: Floats, row: int, min_rows: int) -> None:
    """Swap another learner's predictions with the exact ones. It has no intervals."""
    results[[PREDICTION, row]] = results[[row, PREDICTION]]
    results[PREDICTION, results[N] < min_rows] = results[[LOWER, UPPER, Z_SCORE]] = math.nan
    complete = results[STATUS] != MISSING_FEATURE
    known = np.where(results[STATUS, complete] == EXTRAPOLATED, EXTRAPOLATED, OK)
    results[STATUS, complete] = np.where(
        np.isnan(results[PREDICTION, complete]), UNDETERMINED, known
    )


def as_columns(results: Floats, others: list[str], with_learning: bool) -> list[pl.Series]:
    numbers = zip(("prediction", "lower", "upper", "actual", "z_score"), results, strict=False)
    return [
        *(pl.Series(name, values, nan_to_null=True) for name, values in numbers),
        pl.Series("n", results[N].astype(int)),
        _STATUS_COLUMN.gather(results[STATUS].astype("u4")),
        *(
            pl.Series(name.replace("-", "_"), values, nan_to_null=True)
            for name, values in zip(others, results[SIZE:], strict=True)
        ),
        *([_LEARNING_COLUMN.gather(results[LEARNING].astype("u4"))] if with_learning else []),
    ]
