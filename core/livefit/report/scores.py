"""From a shard's figures to the scores and drift of a model document."""

import math
from typing import Any

import numpy as np

from livefit.learn.combine import merged_statistics
from livefit.learn.drift import QUIET_ROWS, WARM_UP_ROWS
from livefit.report.documents import Scores
from livefit.state.arrays import Record
from livefit.state.store import Store


def scores_and_drift(stats: Record) -> dict[str, Any]:
    """The fields of a `Fit` that come from the model's past rather than from its sums."""
    return {
        "scores": {period: _score(*stats[period].item()) for period in ("lifetime", "recent")},
        "drift": _drift(*stats["drift"].item()),
        "wild_rows": stats["wild"] - stats["holding"],
        "late_rows": stats["late"],
        "held_rows": stats["holding"],
    }


def scores_of(statistics: np.ndarray) -> Scores:
    """Of these shards together."""
    return Scores.model_validate(scores_and_drift(merged_statistics(statistics))["scores"])


def ranking(store: Store, search: str, limit: int) -> list[dict[str, Any]]:
    """The models whose keys contain `search`, in any case, by their recent error, worst first."""
    used = len(store.keys)
    statistics, leaders = store.arrays.statistics[:used], store.arrays.metadata["leader"][:used]
    search = search.casefold()
    wanted = [slot for key, slot in store.leaders.items() if search in (key or "").casefold()]
    slots = np.array(wanted, np.int64)
    squared, rows = (
        np.bincount(leaders, statistics["recent"][name])[slots] for name in ("squared", "rows")
    )
    errors = np.divide(squared, rows, out=np.full(len(slots), -1.0), where=rows > 0)
    listed = []
    for slot in slots[np.argsort(-errors, kind="stable")[:limit]].tolist():
        found = scores_and_drift(merged_statistics(statistics[store.ring(slot)]))
        listed.append(
            {"key": store.keys[slot], "n": statistics["whole"]["n"][slot]}
            | {"rmse": found["scores"]["recent"]["rmse"], "drifting": found["drift"]["active"]}
        )
    return listed


def _score(*sums: float) -> dict[str, float | None]:
    rows, absolute, squared, intervals, covered, mean_absolute, mean_squared, _, m2 = sums
    mse, baseline_mse = _ratio(squared, rows), _ratio(mean_squared, rows)
    unexplained = _ratio(squared, m2)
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
