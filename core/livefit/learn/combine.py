"""Putting the figures of several shards together."""

import numpy as np

from livefit.learn import blocks
from livefit.learn.clock import NO_RIVAL
from livefit.learn.exact import ExactLearner
from livefit.learn.totals import totals
from livefit.state.arrays import SCORE, STATISTICS, Record, ShardArrays


def merged_statistics(statistics: np.ndarray) -> Record:
    """Counts and scores add up. The latest outlier speaks for all."""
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
    outliers = statistics["outliers"]
    merged["outliers"] = outliers[np.lexsort((outliers["row"], outliers["count"] > 0))[-1]]
    merged["outliers"]["count"] = outliers["count"].clip(0).sum()
    merged["mark"] = statistics["mark"][statistics["mark"]["count"].argmax()]
    return merged


def tracking_slot(arrays: ShardArrays, ring: list[int]) -> int:
    """Of a model's shards, the one whose tracker has seen most rows."""
    return ring[int(arrays.trackers["drift"]["rows"][ring].argmax())] if len(ring) > 1 else ring[0]


def collapse(learner: ExactLearner, slot: int) -> None:
    """Make one shard of a model that has no window."""
    store, (rules, work) = learner.store, learner.settings()
    ring = store.ring(slot)
    stats = merged_statistics(store.arrays.statistics[ring])
    [sums], [stats["own"]] = totals(store.arrays, rules, [slot], work)
    arrays, tracking = store.arrays, tracking_slot(store.arrays, ring)
    arrays.trackers[slot], arrays.cusums[slot] = arrays.trackers[tracking], arrays.cusums[tracking]
    added, landmark = np.zeros_like(arrays.blocks[slot]), stats["own"]["landmark"]
    stats["blocks"] = blocks.add_up(arrays, rules, slot, landmark, added), landmark, 0
    arrays.blocks[slot] = added
    stats["holding"], store.arrays.clocks["rival_is"][slot] = 0, NO_RIVAL
    store.arrays.statistics[slot], store.arrays.sums[slot] = stats, sums
    for other in ring[1:]:
        store.remove(other)
