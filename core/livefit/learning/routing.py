"""Which shard each row goes to: admitting new keys, and dropping idle ones."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import polars as pl

from livefit.errors import Circumstance
from livefit.jit import Floats, Ints
from livefit.learning import expiry, saving
from livefit.learning.store import NOBODY, UNPLACED, Key, Store
from livefit.options import Options
from livefit.terms import inputs
from livefit.terms.keys import Keys
from livefit.terms.values import Faults

CHUNK_ROWS = 7_500
"""So that a chunk stays in the processor's cache. At a power of two, its columns would collide."""
KEYED_CHUNK_ROWS = 30_000
"""Larger, since each chunk looks up its keys."""


class Router:
    def __init__(self, options: Options, source: inputs.Inputs, store: Store) -> None:
        self._options, self._inputs, self._store = options, source, store
        self._order_dependence = options.order_dependence
        self._has_lags = bool(store.layout.formula.lags)
        self.clocks: dict[int, expiry.Clock] = defaultdict(expiry.Clock)
        self.horizon: expiry.Horizon = lambda partition: np.inf
        self.removals: dict[int, saving.Changes] = defaultdict(dict)

    def remove(self, key: Key, partition: int) -> None:
        slot = self._store.slots[partition][key]
        self.removals[partition] |= saving.removal(self._store, slot)
        self._store.remove(slot)

    def chunks(
        self, values: Floats, partition: int, is_keyed: bool
    ) -> Iterable[tuple[int, int, float]]:
        """Runs of rows, each within one tick of the clock that expires keys."""
        count, size = values.shape[1], KEYED_CHUNK_ROWS if is_keyed else CHUNK_ROWS
        cuts, ticks = {*range(0, count, size), count}, np.zeros(count)
        if self._options.expire_keys:
            ticks = self.clocks[partition].advance(self._claimed_ticks(values))
            cuts.update((np.flatnonzero(ticks[1:] != ticks[:-1]) + 1).tolist())
        return ((start, end, ticks[start]) for start, end in itertools.pairwise(sorted(cuts)))

    def _claimed_ticks(self, values: Floats) -> Floats:
        assert self._options.expire_keys
        ticks: Floats = np.floor(
            values[inputs.TIME] / self._options.expire_keys.size * expiry.TICKS_PER_PERIOD
        )
        return ticks

    def slots(
        self, values: Floats, column: pl.Series | None, partition: int, tick: float
    ) -> tuple[Ints, Faults]:
        count, store = values.shape[1], self._store
        if self._options.expire_keys and np.isfinite(tick) and tick != self.clocks[partition].tick:
            self.clocks[partition].tick = float(tick)
            for slot in expiry.idle_slots(store, partition, tick, self.horizon):
                self.remove(store.keys[slot], partition)

        faults: Faults = {}
        if column is None:
            slots = np.full(count, store.slot_for(None, partition))
        else:
            keys = Keys.of(column)
            found = map(store.slots[partition].get, keys.texts, itertools.repeat(NOBODY))
            slots = np.fromiter(found, np.int64, len(keys.texts))[keys.codes]
            if self._order_dependence:
                slots[store.shards.desks["next"][slots] != slots] = NOBODY
            if not slots.all():
                self._place_new_keys(values, keys, partition, slots, faults)
        if self._options.expire_keys:
            claims = np.fmax(self._claimed_ticks(values), tick)
            expiry.note_activity(store, slots[slots != NOBODY], claims[slots != NOBODY])
        return slots, faults

    def _place_new_keys(
        self, values: Floats, keys: Keys, partition: int, slots: Ints, faults: Faults
    ) -> None:
        """A row gets a shard only if it leaves something to remember."""
        store, limit = self._store, self._options.max_keys
        leaves_trace = self._inputs.labelled(values)
        leaves_trace |= bool(self._has_lags or self._options.expire_keys)
        self._admit_strangers(
            keys, np.flatnonzero((slots == NOBODY) & leaves_trace), slots, partition
        )
        new = np.flatnonzero(slots == NOBODY)
        for row, code, needs_shard in zip(
            new.tolist(), keys.codes[new].tolist(), leaves_trace[new].tolist(), strict=True
        ):
            key = keys.texts[code]
            leader = store.leaders.get(key, NOBODY)
            if not needs_shard:
                slots[row] = leader
            elif leader == NOBODY and len(store.leaders) >= limit:
                faults[row] = Circumstance(f"there are {limit:,} models already: raise --max-keys")
            elif self._order_dependence and leader != NOBODY and self._is_split(leader, partition):
                faults[row] = Circumstance(
                    f"its key came on two partitions, and {self._order_dependence} needs one "
                    "order: were partitions added, or do producers hash keys differently?"
                )
            else:
                slots[row] = store.slot_for(key, partition)

    def _admit_strangers(self, keys: Keys, rows: Ints, slots: Ints, partition: int) -> None:
        """All at once, for the rows whose keys have no model, as far as the cap allows."""
        store, codes = self._store, dict.fromkeys(keys.codes[rows].tolist())
        room = max(self._options.max_keys - len(store.leaders), 0)
        admitted = [code for code in codes if keys.texts[code] not in store.leaders][:room]
        table = np.full(len(keys.texts), NOBODY)
        table[admitted] = store.slots_for([keys.texts[code] for code in admitted], partition)
        slots[rows] = table[keys.codes[rows]]

    def _is_split(self, leader: int, partition: int) -> bool:
        desk = self._store.shards.desks[leader]
        return bool(desk["next"] != leader or desk["partition"] not in (partition, UNPLACED))
