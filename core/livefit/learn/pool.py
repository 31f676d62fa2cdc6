"""The fit of all keys, on which each key's fit leans.

It is the sum of the keys' own sums, without any that would swamp the rest. A partition's share is
frozen when the rows have grown by an eighth, so the data alone decide what a row is predicted from.
"""

from collections.abc import Iterator

import numpy as np

from livefit.algebra.sums import merge, position, triangle_positions, triangle_size
from livefit.design import rows
from livefit.jit import Floats, Ints, lean_kernel
from livefit.learn import decay, view
from livefit.learn.prior import Prior
from livefit.learn.rules import Rules
from livefit.learn.totals import Workspace, add_shard
from livefit.parts import UNPLACED
from livefit.state.arrays import WEIGHT_TOTALS, ShardArrays
from livefit.state.pool import Share
from livefit.state.store import Store

GROWTH = 1 / 8
CHEAP_ROWS, MOST_ROWS = 100, 10_000
"""Keys that forget may hold few rows for good, and freezing more often would take all the time.
Where there are few keys, a new level need not wait for longer."""
SWAMPS_POOL, SWAMPS_KEY = 10, 10_000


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
            self._freeze(partition, float(z[last, *rows.TIME]), rules, work)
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
            total.time, total.countdown = share.time, total.countdown + share.countdown
        return total

    def _counted_shares(self) -> list[Share]:
        """Loaded keys count twice once they are placed, so they give way to as many others."""
        shares = self._store.shown_shares()
        if UNPLACED in shares and 2 * shares[UNPLACED].mass <= sum(s.mass for s in shares.values()):
            del shares[UNPLACED]
        return list(shares.values())

    def _freeze(self, partition: int, time: float, rules: Rules, work: Workspace) -> None:
        """`time` is the latest row's. It may be wild, so the earlier of two such is believed."""
        store, old = self._store, self._store.shares[partition]
        # By key, since the order of slots changes at a restart, and with it the rounding.
        slots = np.array([slot for _, slot in sorted(store.slots[partition].items())], np.int64)
        slots = slots[store.arrays.statistics["own"]["learnt"][slots] > 0]
        sums, squares = np.zeros_like(work.total), np.zeros((len(slots), rules.width))
        totals, now = np.zeros(len(slots), WEIGHT_TOTALS), min(time, old.time)
        _add_up(store.arrays, rules, slots, now, work, sums, totals, squares)
        if not (is_sound := ~_would_swamp(squares)).all():
            sums[:], totals = 0, totals[is_sound]
            _add_up(store.arrays, rules, slots[is_sound], now, work, sums, totals, squares)
        mass, learnt = float(totals["mass"].sum()), float(totals["learnt"].sum())
        countdown = max(GROWTH * max(mass, len(slots)), min(GROWTH * learnt, CHEAP_ROWS), 1)
        countdown = min(countdown, max(MOST_ROWS, len(slots) / GROWTH)) // 1
        store.shares[partition] = Share(store.layout, sums, mass, learnt, time, countdown)


def _would_swamp(squares: Floats) -> np.ndarray:
    """The keys with a column that outweighs all the others' many times, as by one gross value."""
    found, weights = np.zeros(len(squares), bool), squares[:, 0]
    for column in squares.T[1:]:
        if (has_it := column > 0).any():
            usual = np.quantile(column[has_it] / weights[has_it], 0.5, method="lower")
            found |= column > usual * np.maximum(SWAMPS_POOL * weights.sum(), SWAMPS_KEY * weights)
    return found


@lean_kernel
def _add_up(
    arrays: ShardArrays,
    rules: Rules,
    slots: Ints,
    now: float,
    work: Workspace,
    sums: Floats,
    totals: np.ndarray,
    squares: Floats,
) -> None:
    """Add the keys to `sums`, each as it has faded by now, and note its totals and its diagonal."""
    for i, slot in enumerate(slots):
        track, its = view.shown_totals(arrays, slot), totals[i]
        its.learnt, its.time, its.mass = track.learnt, max(track.time, now), 0.0
        its.landmark = decay.latest_clock(rules, its)
        work.total[:] = 0.0
        add_shard(arrays, rules, slot, work, its)
        merge(sums, work.total, 1.0)
        for j in range(rules.width):
            squares[i, j] = work.total[0, position(j, j, rules.width)]
