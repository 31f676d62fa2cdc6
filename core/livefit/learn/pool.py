"""The fit of all keys, on which each key's fit leans.

It is the sum of the keys' own sums, each as its model has them. A partition's share is frozen when
the rows have grown by an eighth, so the data alone decide what any row is predicted from.
"""

from collections.abc import Iterator

import numpy as np

from livefit.algebra.sums import merge, triangle_positions, triangle_size
from livefit.design import rows
from livefit.jit import Floats, Ints, lean_kernel
from livefit.learn import decay, view
from livefit.learn.prior import Prior
from livefit.learn.rules import Rules
from livefit.learn.totals import Workspace, add_shard
from livefit.parts import UNPLACED
from livefit.state.arrays import WEIGHT_TOTALS, Record, ShardArrays
from livefit.state.pool import Share
from livefit.state.store import Store

GROWTH = 1 / 8
CHEAP_ROWS = 1_000
"""Keys that forget may hold few rows for good, and freezing so often would take all the time."""


class Pool:
    """Freezes the shares in a store, and keeps a prior in step with them."""

    def __init__(self, store: Store) -> None:
        self._store, self._used = store, list[object]()

    def stretches(self, z: Floats, slots: Ints, rules: Rules, work: Workspace) -> Iterator[int]:
        """Where to stop learning these rows. The pool is frozen before the next is asked for."""
        store, partitions = self._store, self._store.arrays.metadata["partition"][slots]
        counts = (z[:, *rows.KIND] != rows.INCOMPLETE) & (z[:, *rows.WEIGHT] > 0)
        counts &= ~np.isnan(z[:, 0, rules.width - 1])
        left = {
            partition: np.flatnonzero(counts & (partitions == partition))
            for partition in np.unique(partitions[counts]).tolist()
        }
        for partition in left.keys() - store.shares.keys():
            store.shares[partition] = Share(store.layout, np.zeros_like(work.total))
        while due := [
            (int(its[count - 1]), partition, count)
            for partition, its in left.items()
            if (count := int(store.shares[partition].countdown)) <= len(its)
        ]:
            last, partition, count = min(due)
            yield last + 1
            left[partition] = left[partition][count:]
            self._freeze(partition, rules, work)
            if last + 1 == len(z):
                break
        else:
            yield len(z)
        for partition, its in left.items():
            store.shares[partition].countdown -= len(its)
            store.shares[partition].is_changed = True

    def refresh(self, prior: Prior) -> None:
        shares = self._counted_shares()
        used = [prior, *(share.sums for share in shares)]
        if list(map(id, used)) != list(map(id, self._used)):
            self._used, prior.sums[:], pool = used, 0, self.as_one_share()
            worth = min(self._store.options.pool, pool.mass)
            merge(prior.sums, pool.sums, worth / (pool.mass or 1))
            prior.figures[:] = worth, pool.mass, pool.mass + pool.learnt

    def as_one_share(self) -> Share:
        layout, shares = self._store.layout, self._counted_shares()
        total = Share(layout, np.zeros((2, triangle_size(layout.width))), countdown=0)
        for share in shares:
            sums, columns = np.zeros_like(total.sums), share.layout.positions_in(layout)
            sums[:, triangle_positions(columns, layout.width)] = share.sums
            merge(total.sums, sums, 1.0)
            total.mass, total.learnt = total.mass + share.mass, total.learnt + share.learnt
            total.countdown += share.countdown
        return total

    def _counted_shares(self) -> list[Share]:
        """Loaded keys count twice once they are placed, so they give way to as many others."""
        shares = self._store.shown_shares()
        if UNPLACED in shares and 2 * shares[UNPLACED].mass <= sum(s.mass for s in shares.values()):
            del shares[UNPLACED]
        return list(shares.values())

    def _freeze(self, partition: int, rules: Rules, work: Workspace) -> None:
        store, (totals, scratch) = self._store, np.zeros(2, WEIGHT_TOTALS)
        # By key, since the order of slots changes at a restart, and with it the rounding.
        slots = np.array([slot for _, slot in sorted(store.slots[partition].items())], np.int64)
        _add_up(store.arrays, rules, slots, work, scratch, totals)
        mass, learnt = float(totals["mass"]), float(totals["learnt"])
        countdown = max(mass * GROWTH, min(learnt * GROWTH, CHEAP_ROWS), 1) // 1
        store.shares[partition] = Share(store.layout, work.total.copy(), mass, learnt, countdown)


@lean_kernel
def _add_up(
    arrays: ShardArrays, rules: Rules, slots: Ints, work: Workspace, each: Record, totals: Record
) -> None:
    """Into `work.total`. Every key's latest row weighs 1."""
    work.total[:] = 0.0
    for slot in slots:
        track = view.shown_totals(arrays, slot)
        each.learnt, each.time, each.mass = track.learnt, track.time, 0.0
        each.landmark = decay.latest_clock(rules, each)
        add_shard(arrays, rules, slot, work, each)
        totals.learnt, totals.mass = totals.learnt + each.learnt, totals.mass + each.mass
