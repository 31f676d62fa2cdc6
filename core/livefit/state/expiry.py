"""Dropping idle keys.

A partition's watermark ticks twice in each expiry period. Keys are dropped only on a tick, so the
outcome does not depend on where batches fall, and a key goes after 1 to 1.5 idle periods. Only
ticks that the partition has lived through count: a jump may be a pause or a wrong clock, and
neither shows that a key is idle.
"""

import math

import numpy as np

from livefit.duration import Duration
from livefit.eventtime import Watermark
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


def advance(
    store: Store, partition: Partition, tick: float, others_watermark: float, is_punctual: bool
) -> int:
    """Drop the shards of models that have had no row, on any partition, for a period.

    A key may still be busy in what the other partitions have after their watermark. One key's word
    for the time is taken only if its row `is_punctual`. Returns how many models have gone.
    """
    watermark, count = partition.watermark, len(store.leaders)
    if not math.isfinite(tick) or tick == watermark.tick:
        return 0
    slots, seen = store.slots_in(partition.number), store.arrays.statistics["seen"]
    left = _move(watermark, float(tick))
    witnesses = (left <= seen[slots]) & (seen[slots] <= tick)
    _count_from(store, slots[np.isinf(seen[slots])], tick)  # loaded from a model without expiry
    if tick <= left or not (is_punctual or witnesses.sum() > 1):
        return 0
    if tick == left + 1:
        watermark.peak = now = max(tick, watermark.peak or tick)
        # A few keys that are ahead of all the others have had wrong times.
        if 2 * len(ahead := slots[seen[slots] > now + 1]) <= len(slots):
            _count_from(store, ahead, now)
    oldest = min(watermark.earlier[0], others_watermark - TICKS_PER_PERIOD)
    for slot in slots[seen[slots] < oldest].tolist():
        if seen[store.ring(slot)].max() < oldest:
            partition.remove(store.keys[slot])
    store.reclaim()
    return count - len(store.leaders)


def _count_from(store: Store, slots: Ints, tick: float) -> None:
    store.arrays.statistics["seen"][slots], store.arrays.metadata["changed"][slots] = tick, True


def _move(watermark: Watermark, tick: float) -> float:
    """Returns the tick that it has left. A jump counts only if the last move was one too."""
    left = tick if watermark.tick is None else watermark.tick
    older, old = watermark.earlier or (left - 2, left - 1)
    if tick > left and (tick == left + 1 or left > old + 1):
        older, old = old, left
    watermark.tick, watermark.earlier = tick, [min(older, tick - 2), min(old, tick - 1)]
    return left
