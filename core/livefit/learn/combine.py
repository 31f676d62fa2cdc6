"""Putting the figures of several shards together."""

import numpy as np

from livefit.learn.clock import NO_RIVAL
from livefit.learn.exact import ExactLearner
from livefit.learn.totals import totals
from livefit.state.arrays import SCORE, STATISTICS, Record


def merged_statistics(statistics: np.ndarray) -> Record:
    """Counts and scores add up. Drift is tested for each shard, and the latest alarm speaks."""
    if len(statistics) == 1:
        return statistics[0]
    merged = np.zeros(1, STATISTICS)[0]
    for name in ("holding", "wild", "late", "targets"):
        merged[name] = statistics[name].sum()
    merged["target_mean"] = (
        statistics["targets"] @ statistics["target_mean"] / max(merged["targets"], 1)
    )
    for period in ("lifetime", "recent"):
        parts, total = statistics[period], merged[period]
        for name in SCORE.names or ():
            total[name] = parts[name].sum()
        total["mean"] = parts["rows"] @ parts["mean"] / (total["rows"] or 1)
        total["m2"] += parts["rows"] @ (parts["mean"] - total["mean"]) ** 2
    drifts = statistics["drift"]
    quiet = np.where(drifts["alarms"] > 0, drifts["rows"] - drifts["last_alarm"], np.inf)
    merged["drift"] = drifts[np.lexsort((-drifts["rows"], quiet))[0]]
    merged["drift"]["alarms"] = drifts["alarms"].sum()
    return merged


def collapse(learner: ExactLearner, slot: int) -> None:
    """Make one shard of a model that has no window."""
    store, (rules, work) = learner.store, learner.settings()
    ring = store.ring(slot)
    stats = merged_statistics(store.arrays.statistics[ring])
    [sums], [stats["own"]] = totals(store.arrays, rules, [slot], work)
    stats["holding"], store.arrays.clocks["rival_is"][slot] = 0, NO_RIVAL
    store.arrays.statistics[slot], store.arrays.sums[slot] = stats, sums
    for other in ring[1:]:
        store.remove(other)
