"""Dropping idle keys.

A partition's watermark ticks twice in each expiry period. Keys are dropped only on a tick, so the
outcome does not depend on where batches fall, and a key goes after 1 to 1.5 idle periods.
"""

import math

import numpy as np

from livefit.duration import Duration
from livefit.jit import Floats, Ints
from livefit.state.partition import Partition
from livefit.state.store import Store

TICKS_PER_PERIOD = 2


def ticks_of(times: Floats, period: Duration) -> Floats:
    return np.asarray(np.floor(times / period.size * TICKS_PER_PERIOD))


def note_activity(store: Store, slots: Ints, ticks: Floats) -> None:
    seen = store.arrays.statistics["seen"]
    store.arrays.metadata["changed"][slots[ticks > seen[slots]]] = True
    np.maximum.at(seen, slots, ticks)


def advance(store: Store, partition: Partition, tick: float, others_watermark: float) -> None:
    """Drop the shards of models that have had no row, on any partition, for a period.

    A key may still be busy in what the other partitions have after their watermark.
    """
    if not math.isfinite(tick) or tick == partition.watermark.tick:
        return
    partition.watermark.tick = float(tick)
    slots, seen = store.slots_in(partition.number), store.arrays.statistics["seen"]
    never_seen = slots[np.isinf(seen[slots])]  # loaded from a model without expiry
    note_activity(store, never_seen, np.full(len(never_seen), tick))
    oldest = min(tick, others_watermark) - TICKS_PER_PERIOD
    for slot in slots[seen[slots] < oldest].tolist():
        if seen[store.ring(slot)].max() < oldest:
            partition.remove(store.keys[slot])
    store.reclaim()
