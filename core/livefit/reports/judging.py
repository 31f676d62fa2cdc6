"""From a shard's figures to the scores and drift of a model document."""

import math
from typing import Any

import numpy as np

from livefit.learning.drift import QUIET_ROWS, WARM_UP_ROWS
from livefit.learning.merging import merged_book
from livefit.learning.shards import Record
from livefit.learning.store import Store
from livefit.reports.documents import Scores


def judgement(book: Record) -> dict[str, Any]:
    """The fields of a `Fit` that come from the model's past rather than from its sums."""
    return {
        "scores": {period: _score(*book[period].item()) for period in ("lifetime", "recent")},
        "drift": _drift(*book["drift"].item()),
        "wild_rows": book["wild"],
        "late_rows": book["late"],
        "held_rows": book["holding"],
    }


def scores_of(books: np.ndarray) -> Scores:
    """Of these shards together."""
    return Scores.model_validate(judgement(merged_book(books))["scores"])


def ranking(store: Store, search: str, limit: int) -> list[dict[str, Any]]:
    """The models whose keys contain `search`, in any case, by their recent error, worst first."""
    books, leaders = (
        array[: len(store.keys)] for array in (store.shards.books, store.shards.desks["leader"])
    )
    search = search.casefold()
    wanted = [slot for key, slot in store.leaders.items() if search in (key or "").casefold()]
    slots = np.array(wanted, np.int64)
    squared, rows = (
        np.bincount(leaders, books["recent"][name])[slots] for name in ("squared", "rows")
    )
    errors = np.divide(squared, rows, out=np.full(len(slots), -1.0), where=rows > 0)
    listed = []
    for slot in slots[np.argsort(-errors, kind="stable")[:limit]].tolist():
        judged = judgement(merged_book(books[store.ring(slot)]))
        listed.append(
            {"key": store.keys[slot], "n": books["whole"]["n"][slot]}
            | {"rmse": judged["scores"]["recent"]["rmse"], "drifting": judged["drift"]["active"]}
        )
    return listed


def _score(*sums: float) -> dict[str, float | None]:
    rows, absolute, squared, intervals, covered, mean_absolute, mean_squared, _, m2 = sums
    mse, baseline_mse, unexplained = (
        _ratio(squared, rows),
        _ratio(mean_squared, rows),
        _ratio(squared, m2),
    )
    return {
        "rows": rows,
        "mae": _ratio(absolute, rows),
        "rmse": mse and math.sqrt(mse),
        "r_squared": None if unexplained is None else 1 - unexplained,
        "coverage": _ratio(covered, intervals),
        "baseline_mae": _ratio(mean_absolute, rows),
        "baseline_rmse": baseline_mse and math.sqrt(baseline_mse),
    }


def _drift(*state: float) -> dict[str, Any]:
    rows, _, variance, covariance, _, _, alarms, last_alarm, direction = state
    return {
        "active": alarms > 0 and rows - last_alarm <= QUIET_ROWS,
        "alarms": alarms,
        "direction": {1.0: "high", -1.0: "low"}.get(direction),
        "rows_since": rows - last_alarm if alarms else None,
        "autocorrelation": _ratio(covariance, variance) if rows > WARM_UP_ROWS else None,
    }


def _ratio(a: float, b: float) -> float | None:
    return a / b if b > 0 and math.isfinite(a / b) else None
