"""Which shard each row goes to, and whether a new key gets one."""

import itertools
import math

import numpy as np
import polars as pl

from livefit import memory
from livefit.design import inputs
from livefit.design.keys import Keys
from livefit.design.values import Rejects
from livefit.errors import Circumstance
from livefit.jit import Floats, Ints
from livefit.parts import UNPLACED, Key
from livefit.state import expiry
from livefit.state.arrays import NOBODY
from livefit.state.store import Store

CHUNK_ROWS = 7_500
"""So that a chunk stays in the processor's cache. At a power of two, its columns would collide."""
KEYED_CHUNK_ROWS = 30_000
"""Larger, since each chunk looks up its keys."""


class Router:
    """Finds the slots of a batch's rows, and makes those that are new, up to the limits."""

    def __init__(self, source: inputs.Inputs, store: Store) -> None:
        self._options, self._inputs, self._store = store.options, source, store
        self._order_dependence = store.options.order_dependence
        self._has_lags = bool(store.layout.formula.lags)

    def slots(
        self,
        values: Floats,
        column: pl.Series | None,
        partition: int,
        tick: float = math.nan,
        learn: bool = True,
        home: int | None = None,
    ) -> tuple[Ints, Rejects]:
        """With a `home`, keys that span partitions get that one's shards."""
        store, rejects = self._store, Rejects()
        if column is None:
            slot = store.slot_for(None, partition if home is None else home)
            slots = np.full(values.shape[1], slot)
        else:
            keys = Keys.of(column)
            found = map(store.slots[partition].get, keys.texts, itertools.repeat(NOBODY))
            slots = np.fromiter(found, np.int64, len(keys.texts))
            if home is not None:
                self._combine(keys.texts, slots, home)
            slots = slots[keys.codes]
            if not learn:
                return slots, rejects
            if self._order_dependence:
                slots[store.arrays.metadata["next"][slots] != slots] = NOBODY
            if not slots.all():
                self._place_new_keys(values, keys, partition, slots, rejects)
        if period := self._options.expire_keys:
            claims = np.fmax(expiry.ticks_of(values[inputs.TIME], period), tick)
            expiry.note_activity(store, slots[slots != NOBODY], claims[slots != NOBODY])
        return slots, rejects

    @property
    def _spare_keys(self) -> float:
        store = self._store
        return self._options.max_keys - len(store.leaders) if store.is_limited else math.inf

    def _combine(self, keys: list[Key], slots: Ints, home: int) -> None:
        """Replace the slots of the keys that have a shard on any other partition."""
        store = self._store
        is_alone = (slots != NOBODY) & (store.arrays.metadata["next"][slots] == slots)
        codes = [code for code in np.flatnonzero(~is_alone).tolist() if keys[code] in store.leaders]
        if 0 < len(codes) <= store.spare_slots:
            slots[codes] = store.slots_for([keys[code] for code in codes], home)

    def _place_new_keys(
        self, values: Floats, keys: Keys, partition: int, slots: Ints, rejects: Rejects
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
            if not (needs_shard or (leader and store.hidden)):  # only a shared model hides shards
                slots[row] = leader
            elif leader == NOBODY and self._spare_keys < 1:
                rejects[row] = Circumstance(f"there are {limit:,} models already: raise --max-keys")
            elif self._order_dependence and leader != NOBODY and self._is_split(leader, partition):
                rejects[row] = Circumstance(
                    f"its key came on two partitions, and {self._order_dependence} needs one "
                    "order: were partitions added, or do producers hash keys differently?"
                )
            elif store.spare_slots < 1 and not self._has_slot(key, partition):
                rejects[row] = memory.shortage(store.max_bytes, "a new key")
            else:
                slots[row] = store.slot_for(key, partition)

    def _admit_strangers(self, keys: Keys, rows: Ints, slots: Ints, partition: int) -> None:
        """All at once, for the rows whose keys have no model, as far as the limits allow."""
        store, codes = self._store, dict.fromkeys(keys.codes[rows].tolist())
        room = int(max(min(self._spare_keys, store.spare_slots, len(codes)), 0))
        admitted = [code for code in codes if keys.texts[code] not in store.leaders][:room]
        table = np.full(len(keys.texts), NOBODY)
        table[admitted] = store.slots_for([keys.texts[code] for code in admitted], partition)
        slots[rows] = table[keys.codes[rows]]

    def _has_slot(self, key: Key, partition: int) -> bool:
        return key in self._store.slots[partition] or key in self._store.slots[UNPLACED]

    def _is_split(self, leader: int, partition: int) -> bool:
        meta = self._store.arrays.metadata[leader]
        return bool(meta["next"] != leader or meta["partition"] not in (partition, UNPLACED))
