"""From a shard's figures to the scores, drift and outliers of a model document."""

import math
from typing import Any

import numpy as np

from livefit.learn.combine import merged_statistics, tracking_slot
from livefit.learn.drift import WARM_UP_ROWS, is_active
from livefit.report.documents import Scores
from livefit.state.arrays import Record
from livefit.state.store import Store
from livefit.text import moment


def past_of(store: Store, ring: list[int], tracker: Record) -> dict[str, Any]:
    """The fields of a `Fit` that come from the model's past rather than from its sums."""
    stats = merged_statistics(store.arrays.statistics[ring])
    return {
        "scores": _scores(stats),
        "drift": _drift(store, tracker["drift"]),
        "outliers": _outliers(store, stats),
        "wild_rows": stats["wild"] - stats["holding"],
        "late_rows": stats["late"],
        "held_rows": stats["holding"],
    }


def scores_of(statistics: np.ndarray) -> Scores:
    """Of these shards together."""
    return Scores.model_validate(_scores(merged_statistics(statistics)))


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
        ring = store.ring(slot)
        found = past_of(store, ring, store.arrays.trackers[tracking_slot(store.arrays, ring)])
        listed.append(
            {"key": store.keys[slot], "n": statistics["whole"]["n"][slot]}
            | {"rmse": found["scores"]["recent"]["rmse"], "drifting": found["drift"]["active"]}
        )
    return listed


def _scores(stats: Record) -> dict[str, Any]:
    return {period: _score(*stats[period].item()) for period in ("lifetime", "recent")}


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


def _outliers(store: Store, stats: Record) -> dict[str, Any]:
    count, term, value, row = stats["outliers"].item()
    marks, marked, mark, _ = stats["mark"].item()
    name = store.layout.name_of(term) if term and count > 0 else None
    latest = {"term": name, "value": value, "row": row} if name else {}
    found = {store.layout.name_of(marked): mark} if marks == math.inf else {}
    return {"count": max(count, 0), "marks": found} | latest


def _drift(store: Store, drift: Record) -> dict[str, Any]:
    rows, _, variance, covariance, *_ = figures = drift.item()
    alarms, last_alarm, direction, term, row, time = figures[-6:]
    return {
        "active": is_active(drift),
        "alarms": alarms,
        "direction": {1.0: "high", -1.0: "low"}.get(direction),
        "term": store.layout.name_of(term) if term else None,
        "row": row if term else None,
        "time": moment(time) if term and math.isfinite(time) else None,
        "rows_since": rows - last_alarm if alarms else None,
        "autocorrelation": _ratio(covariance, variance) if rows > WARM_UP_ROWS else None,
    }


def _ratio(a: float, b: float) -> float | None:
    return a / b if b > 0 and math.isfinite(a / b) else None
