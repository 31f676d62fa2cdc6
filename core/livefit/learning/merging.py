"""Putting the figures of several shards together."""

import numpy as np

from livefit.learning.shards import BOOK, SCORE, Record
from livefit.learning.store import Store
from livefit.learning.totals import totals


def merged_book(books: np.ndarray) -> Record:
    """Counts and scores add up. Drift is tested for each shard, and the latest alarm speaks."""
    if len(books) == 1:
        return books[0]
    merged = np.zeros(1, BOOK)[0]
    for name in ("holding", "wild", "late", "targets"):
        merged[name] = books[name].sum()
    merged["target_mean"] = books["targets"] @ books["target_mean"] / max(merged["targets"], 1)
    for period in ("lifetime", "recent"):
        parts, total = books[period], merged[period]
        for name in SCORE.names or ():
            total[name] = parts[name].sum()
        total["mean"] = parts["rows"] @ parts["mean"] / (total["rows"] or 1)
        total["m2"] += parts["rows"] @ (parts["mean"] - total["mean"]) ** 2
    drifts = books["drift"]
    quiet = np.where(drifts["alarms"] > 0, drifts["rows"] - drifts["last_alarm"], np.inf)
    merged["drift"] = drifts[np.lexsort((-drifts["rows"], quiet))[0]]
    merged["drift"]["alarms"] = drifts["alarms"].sum()
    return merged


def collapse(store: Store, slot: int) -> None:
    """Make one shard of a model that has no window. A held row counts as wild."""
    ring = store.ring(slot)
    book = merged_book(store.shards.books[ring])
    [sums], [book["own"]] = totals(store.shards, store.rules, [slot], store.work)
    book["wild"], book["holding"] = book["wild"] + book["holding"], 0
    store.shards.books[slot], store.shards.sums[slot] = book, sums
    for other in ring[1:]:
        store.remove(other)
