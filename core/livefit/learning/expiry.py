"""Finding idle keys, by a clock that the data alone drive.

A partition's clock ticks twice in each expiry period. Keys are dropped only on a tick, so the
outcome does not depend on where batches fall, and a key goes after 1 to 1.5 idle periods.
"""

import functools
from collections.abc import Callable

import numpy as np
from pydantic import BaseModel

from livefit.jit import Floats, Ints
from livefit.learning.store import Store

TICKS_PER_PERIOD = 2
AGREEING_ROWS = 8
"""The clock moves only when this many rows in a row say so: a wild one must not expire all keys."""

Horizon = Callable[[int], float]
"""The tick up to which all partitions but this one have been read. A key may be busy there."""


class Clock(BaseModel):
    tick: float | None = None
    recent: list[float] = []

    def advance(self, stamps: Floats) -> Floats:
        """The tick at each row, given the ticks that the rows claim. NaN claims nothing."""
        timed = ~np.isnan(stamps)
        claims = np.concatenate([self.recent, stamps[timed]])
        padded = np.concatenate([np.full(AGREEING_ROWS, -np.inf), claims])
        ticks = np.full(len(stamps), -np.inf if self.tick is None else self.tick)
        shifted = (padded[len(self.recent) + 1 + k :][: timed.sum()] for k in range(AGREEING_ROWS))
        agreed = functools.reduce(np.minimum, shifted)
        ticks[timed] = np.maximum(ticks[timed], agreed)
        self.recent = claims[1 - AGREEING_ROWS :].tolist()
        return np.maximum.accumulate(ticks)


def note_activity(store: Store, slots: Ints, ticks: Floats) -> None:
    seen = store.shards.books["seen"]
    store.shards.desks["changed"][slots[ticks > seen[slots]]] = True
    np.maximum.at(seen, slots, ticks)


def idle_slots(store: Store, partition: int, tick: float, horizon: Horizon) -> list[int]:
    """The partition's shards of models that have had no row, on any partition, for a period."""
    slots, seen = store.slots_in(partition), store.shards.books["seen"]
    never_seen = slots[np.isinf(seen[slots])]  # loaded from a model without expiry
    note_activity(store, never_seen, np.full(len(never_seen), tick))
    idle = slots[seen[slots] < tick - TICKS_PER_PERIOD].tolist()
    oldest = min(tick, horizon(partition) if idle else tick) - TICKS_PER_PERIOD
    return [slot for slot in idle if seen[store.ring(slot)].max() < oldest]
