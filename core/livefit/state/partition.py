"""One partition's share of the models."""

from collections.abc import Iterable, Iterator

import numpy as np

from livefit.design import rows
from livefit.design.matrix import Design
from livefit.envelope import DamagedError
from livefit.errors import LivefitError
from livefit.eventtime import Watermark
from livefit.jit import Ints
from livefit.parts import HEAD, Changes, Key, Parts
from livefit.state import codec, pool
from livefit.state.store import Store


class Partition:
    """The shards that are stored with one partition, and what has changed in them."""

    def __init__(self, store: Store, design: Design, number: int) -> None:
        self._store, self._design, self.number = store, design, number
        self.watermark = Watermark()
        """It counts the ticks by which idle keys expire."""
        self._removals: Changes = {}
        self._rows_held = 0
        """Rows that an earlier format had held back, and that were learnt as it was loaded."""

    @property
    def slots(self) -> dict[Key, int]:
        return self._store.slots[self.number]

    @property
    def shard_bytes(self) -> int:
        """About what one shard takes when it is stored, without any window."""
        return self._store.format.defaults.nbytes

    def rows_learnt(self) -> int:
        learnt = self._store.arrays.statistics["own"]["learnt"]
        return int(learnt[self._store.slots_in(self.number)].sum())

    def has_learnt(self, rows: int) -> bool:
        """Whether the shards agree with a count that was stored beside them."""
        return 0 <= self.rows_learnt() - rows <= self._rows_held

    def unstored_keys(self) -> list[Key]:
        store, slots = self._store, self._store.slots_in(self.number)
        return [store.keys[slot] for slot in slots[store.arrays.metadata["is_stored"][slots] == 0]]

    def mark_unpublished(
        self, keys: Iterable[Key] | None = None, shared_only: bool = False
    ) -> bool:
        """Have `Engine.take_unpublished` give these keys, or all. Says whether any has a shard."""
        found = self.slots.values() if keys is None else filter(None, map(self.slots.get, keys))
        slots = np.fromiter(found, np.int64)
        slots = self._store.shared(slots) if shared_only else slots
        self._store.arrays.metadata["unpublished"][slots] = True
        return len(slots) > 0

    def mark_shared_changes(self) -> bool:
        """The same for unsaved shards of shared models, which others have published without."""
        store = self._store
        slots = store.shared(store.slots_in(self.number))
        slots = slots[store.arrays.metadata["changed"][slots] != 0]
        store.arrays.metadata["unpublished"][slots] = True
        return len(slots) > 0

    def remove(self, key: Key, is_stored_already: bool = False) -> None:
        """Drop a shard. The next `changes` delete whatever was stored of it."""
        store, slot = self._store, self.slots[key]
        meta = store.arrays.metadata[slot]
        if meta["is_stored"] and not is_stored_already:
            learners = (codec.LEARNER_PARTS[name] for name in store.attached.get(slot, ()))
            pages = codec.pages(meta["saved_first"], meta["saved_end"])
            self._removals |= {(key, part): None for part in (*pages, *learners, HEAD)}
        store.remove(slot)

    def parts(self) -> Iterator[Parts]:
        store = self._store
        for slots in store.in_groups(store.slots_in(self.number)):
            yield codec.encode(store, slots)
        if share := store.shares.get(self.number):
            yield {pool.PART: share.to_bytes(store.pool_calibration)}

    def changes(self) -> Iterator[Changes]:
        """The parts that have changed since the last call, in the order in which to store them."""
        removals, self._removals = self._removals, {}
        if removals:
            yield removals
        store, slots = self._store, self._store.slots_in(self.number)
        metadata, statistics = store.arrays.metadata, store.arrays.statistics
        for group in store.in_groups(slots[metadata["changed"][slots] != 0]):
            changes: Changes = {}
            for slot in group[metadata["saved_end"][group] > 0] if store.options.window else ():
                kept = codec.pages(statistics["first"][slot], statistics["end"][slot])
                saved = codec.pages(metadata["saved_first"][slot], metadata["saved_end"][slot])
                gone = (
                    *range(saved.start, min(saved.stop, kept.start)),
                    *range(max(saved.start, kept.stop), saved.stop),
                )
                changes |= {(store.keys[slot], page): None for page in gone}
            changes |= codec.encode(store, group, changed_only=True)
            self._mark_stored(group)
            yield changes
        if (share := store.shares.get(self.number)) and share.is_changed:
            share.is_changed = False
            yield {pool.PART: share.to_bytes(store.pool_calibration)}

    def load(self, parts: Parts) -> None:
        """Replace the shards whose heads are among these parts."""
        store, design = self._store, self._design
        try:
            for levels in codec.levels_of(parts):
                design.include(levels)
            if design.layout is not store.layout:
                store.require_room(store.bytes_with(design.layout.width))
                store.adopt(design.layout)
            if store.options.pool and pool.PART in parts:
                self._load_share(parts[pool.PART])
                parts = {name: data for name, data in parts.items() if name != pool.PART}
            loaded = list(codec.decode(store, parts, self.number))
        except LivefitError:
            raise
        except AttributeError, LookupError, TypeError, ValueError:
            raise DamagedError(f"the saved data is not a model of {design.formula}") from None
        for slots, since, held in loaded:
            self._mark_stored(slots)
            # A saved factor stands for its whole model only if that was, and is, this one shard.
            whole, own = (store.arrays.statistics[of]["learnt"][slots] for of in ("whole", "own"))
            is_stale = (since < 0) & ((whole != own) | np.isin(slots, store.shared(slots)))
            store.listener.extend(slots[~is_stale], since[~is_stale])
            store.listener.relink(slots[is_stale])
            holding = store.arrays.statistics["holding"]
            if (is_held := (holding[slots] > 0) & (held[:, *rows.WEIGHT] > 0)).any():
                holding[slots[is_held]], held[:, *rows.SKEW] = 0, np.nan
                store.listener.learn(held[is_held], slots[is_held])
                self._rows_held += int(is_held.sum())

    def _load_share(self, data: bytes) -> None:
        store = self._store
        store.shares[self.number], calibration = pool.Share.from_bytes(data, self._design.formula)
        if calibration["rows"] > store.pool_calibration["rows"]:
            store.pool_calibration[:] = calibration

    def _mark_stored(self, slots: Ints) -> None:
        metadata, statistics = self._store.arrays.metadata, self._store.arrays.statistics
        metadata["changed"][slots], metadata["is_stored"][slots] = False, True
        metadata["saved_first"][slots] = statistics["first"][slots]
        metadata["saved_end"][slots] = metadata["changed_from"][slots] = statistics["end"][slots]
