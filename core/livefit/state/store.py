"""Giving each shard a slot in the arrays, within the bound on memory."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np

from livefit import memory
from livefit.design.layout import Layout
from livefit.jit import Floats, Ints, capacity, grown
from livefit.options import Options
from livefit.parts import STAND_IN, UNPLACED, Key
from livefit.state import rings
from livefit.state.arrays import (
    FIGURES,
    NOBODY,
    SLOT_ARRAYS,
    SLOT_METADATA,
    TRACKER,
    SlotFormat,
    flat,
    new_calibrations,
)
from livefit.state.pool import Share

POOL_SLACK = 0.125
FEW_SHARDS = 0.02
"""Up to this share, shards are removed one by one, to spare a copy of all the others."""
GROUP_BYTES = 4 << 20
"""Shards are copied so many at a time, so that saving or widening needs little memory itself."""
_FREE = -2
_KEY_BYTES = 250  # its text, and its entries in the dictionaries


class Listener:
    """What the exact learner does when shards change under it. This one does nothing."""

    def relink(self, slots: Iterable[int]) -> None:
        """These models have gained or lost rows, by gaining or losing a shard."""

    def extend(self, slots: Ints, since: Ints) -> None:
        """These windows were loaded with new rows from these numbers on, or whole, for -1."""

    def learn(self, z: Floats, slots: Ints) -> None:
        """These rows were stored beside their shards, and have still to be learnt."""


class Store:
    """Every shard in memory. Those with one key are linked in a ring, and make one model."""

    def __init__(self, options: Options, layout: Layout) -> None:
        self.options, self.max_bytes = options, int(options.max_memory or memory.default_bound())
        self.is_limited, self._next_to_publish = True, 0
        self._use(SlotFormat(options, layout))
        self.arrays = self.format.blank(1)
        self.arrays.metadata["partition"] = _FREE
        self.keys: list[Key] = [None]  # by slot
        self.slots: dict[int, dict[Key, int]] = defaultdict(dict)  # by partition
        self.leaders: dict[Key, int] = {}
        self.attached: dict[int, dict[str, Any]] = defaultdict(dict)
        """Other learners' states by slot and name: bytes as loaded, or objects with `to_bytes`."""
        self.listener, self.hidden = Listener(), set[int]()
        self.shares: dict[int, Share] = {}  # of the pool, by partition
        self.pool_calibration = new_calibrations(int(options.pool > 0))
        self._free: list[int] = []
        self._isolated: int | None = None

    @property
    def window_rows(self) -> int:
        return len(self.arrays.windows)

    @property
    def bytes_used(self) -> int:
        return self.bytes_with(self.layout.width)

    @property
    def spare_bytes(self) -> float:
        return max(self.max_bytes - self.bytes_used, 0) if self.is_limited else math.inf

    @property
    def spare_slots(self) -> float:
        each = self.slot_bytes + bool(self.options.window) * rings.SMALLEST * self.format.row_bytes
        spare = max(len(self._free) + (self.max_bytes - self.bytes_used) / each, 0)
        return spare if self.is_limited else math.inf

    def bytes_with(self, width: int) -> int:
        """At most what the shards would take with so many columns."""
        ratio = width / self.layout.width
        growing = self.slot_bytes * ratio**2 - self._fixed_bytes * (ratio**2 - 1)
        return int(len(self.keys) * growing + self.window_rows * self.format.row_bytes * ratio)

    def require_room(self, more_bytes: float) -> None:
        """Stored shards are loaded past the bound, but not so far that the process is killed."""
        if self.bytes_used + more_bytes > max(self.max_bytes, memory.limit() - memory.IDLE_BYTES):
            problem = f"the stored models do not fit in {memory.limit() / 1e6:,.0f} MB of memory"
            raise memory.StateTooLargeError(problem)

    def slots_in(self, partition: int) -> Ints:
        return np.flatnonzero(self.arrays.metadata["partition"][: len(self.keys)] == partition)

    def in_groups(self, slots: Ints) -> list[Ints]:
        size = GROUP_BYTES // self.format.defaults.nbytes + 1
        return [slots[start : start + size] for start in range(0, len(slots), size)]

    def slot_for(self, key: Key, partition: int) -> int:
        """The shard's slot, made if it is new."""
        return self.slots[partition].get(key) or int(self.slots_for([key], partition)[0])

    def slots_for(self, keys: list[Key], partition: int) -> Ints:
        """As `slot_for`, for keys that are distinct."""
        known, unplaced = self.slots[partition], self.slots[UNPLACED]
        if new := [key for key in keys if key not in known]:
            placed = {key: unplaced.pop(key) for key in new if key in unplaced} if unplaced else {}
            fresh = [key for key in new if key not in placed]
            placed.update(zip(fresh, self._add(fresh), strict=True))
            known.update(placed)
            metadata, slots = self.arrays.metadata, np.fromiter(placed.values(), np.int64)
            metadata["partition"][slots], metadata["changed"][slots] = partition, True
            metadata[["changed_from", "saved_first", "saved_end"]][slots] = 0
            metadata["hidden"][slots] = partition in self.hidden
            if self.hidden:
                self.listener.relink(self.shared(slots))
        return np.fromiter(map(known.__getitem__, keys), np.int64, len(keys))

    def make_room(self, slot: int, size: int, is_loading: bool = False) -> bool:
        """Give a slot's window a ring of so many rows. False when memory is too short."""
        arrays, pool = self.arrays, len(self.arrays.windows)
        if rings.free_from(arrays.metadata, slot) + size > pool:
            unused = arrays.metadata["start"][NOBODY] - arrays.metadata["capacity"].sum()
            if unused > pool * POOL_SLACK / 2:
                rings.pack(arrays)
        end = rings.free_from(arrays.metadata, slot) + size
        if is_loading:
            self.require_room(max(end - pool, 0) * self.format.row_bytes)
        elif end - pool > self.spare_bytes / self.format.row_bytes:
            return False
        self._lengthen_pool(end)
        return rings.grow(self.arrays, slot, size)

    def ring(self, slot: int) -> list[int]:
        """The slots of one model, from this one on."""
        ring, following = [slot], self.arrays.metadata["next"]
        while following[ring[-1]] != slot:
            ring.append(int(following[ring[-1]]))
        return ring

    def shared(self, slots: Ints) -> Ints:
        """Those of these shards that are not the whole of their models."""
        has_rings = len(self.keys) - 1 - len(self._free) > len(self.leaders)
        return slots[self.arrays.metadata["next"][slots] != slots] if has_rings else slots[:0]

    def hide(self, partitions: set[int]) -> Ints:
        """Leave just these partitions out of the models that span. Returns those that changed."""
        changed, self.hidden = list(self.hidden ^ partitions), partitions
        metadata = self.arrays.metadata
        slots = np.flatnonzero(np.isin(metadata["partition"][: len(self.keys)], changed))
        metadata["hidden"][slots] = np.isin(metadata["partition"][slots], list(partitions))
        self.listener.relink(leaders := np.unique(metadata["leader"][self.shared(slots)]))
        return leaders

    def shown_shares(self) -> dict[int, Share]:
        shown = self.shares.keys() - self.hidden if self._isolated is None else {self._isolated}
        return {number: self.shares[number] for number in sorted(shown & self.shares.keys())}

    def take_unpublished(self, most: int) -> list[Key]:
        metadata = self.arrays.metadata[: len(self.keys)]
        slots = np.flatnonzero(metadata["unpublished"] & (metadata["partition"] != STAND_IN))
        due = np.unique(leaders := metadata["leader"][slots])
        due = np.roll(due, -np.searchsorted(due, self._next_to_publish))[:most]
        metadata["unpublished"][slots[np.isin(leaders, due)]] = False
        self._next_to_publish = int(due[-1]) + 1 if len(due) else 0
        return [self.keys[slot] for slot in due.tolist()]

    def remove(self, slot: int) -> None:
        metadata = self.arrays.metadata
        del self.slots[metadata["partition"][slot]][self.keys[slot]]
        self.listener.relink(self._unlink(slot))
        self.arrays.statistics[slot] = 0
        metadata[["partition", "changed", "is_stored", "unpublished"]][slot] = _FREE, 0, 0, 0
        metadata[["shown", "capacity", "queued"]][slot] = 0, 0, 0
        self.attached.pop(slot, None)
        self._free.append(slot)

    def keep_only(self, partitions: Collection[int]) -> None:
        """Drop the shards of all other partitions, and hand their memory back to the system."""
        self.shares = {
            number: self.shares[number] for number in self.shares if number in partitions
        }
        if any(slots for number, slots in self.slots.items() if number not in partitions):
            self._compact(list(partitions))

    def drop(self, partition: int) -> None:
        """Remove shards that were never stored. If they are many, hand their memory back."""
        slots = list(self.slots[partition].values())
        self.shares.pop(partition, None)
        if len(slots) > len(self.keys) * FEW_SHARDS:
            self._compact([number for number in self.slots if number != partition])
        else:
            for slot in slots:
                self.remove(slot)

    def reclaim(self) -> None:
        """Hand back what removed shards took, once a copy of the rest needs less than that."""
        metadata = self.arrays.metadata[: len(self.keys)]
        live_bytes = (len(self.keys) - len(self._free)) * self.slot_bytes
        live_bytes += metadata["capacity"].sum() * self.format.row_bytes
        if self.bytes_used > max(2 * live_bytes, self.max_bytes / 2):
            self._compact(list(self.slots))

    def _compact(self, partitions: list[int]) -> None:
        kept = np.flatnonzero(np.isin(self.arrays.metadata["partition"], partitions))
        kept = np.append(NOBODY, kept[kept < len(self.keys)])
        shared = np.searchsorted(kept, self.shared(kept))
        for name in SLOT_ARRAYS:  # one by one, so that each old array is freed
            self.arrays = self.arrays._replace(**{name: getattr(self.arrays, name)[kept]})
        metadata, old_slots = self.arrays.metadata, kept.tolist()
        if self.options.window:
            rings.pack(self.arrays)
            self.arrays = rings.resized(self.arrays, metadata["start"][NOBODY])
        attached = ((new, self.attached.get(old)) for new, old in enumerate(old_slots))
        self.attached = defaultdict(dict, ((slot, states) for slot, states in attached if states))
        self.keys, self.leaders, self._free = [self.keys[slot] for slot in old_slots], {}, []
        self.slots = defaultdict(dict)
        for partition in partitions:
            slots = self.slots_in(partition).tolist()
            self.slots[partition] = {self.keys[slot]: slot for slot in slots}
            self._link(slots)
        self.listener.relink(np.unique(metadata["leader"][shared]))

    @contextlib.contextmanager
    def isolated(self, partition: int) -> Iterator[None]:
        """For a while, each of a partition's shards is a whole model, and no limit holds."""
        for slot in (shared := self.shared(self.slots_in(partition)).tolist()):
            self._unlink(slot)
        others, own = self.leaders, self.slots[partition]
        others = {key: slot for key, slot in others.items() if own.get(key) != slot}
        self.leaders, self.is_limited, self._isolated = {}, False, partition
        self._link(list(own.values()))
        self.listener.relink(shared)
        yield
        self.leaders, self.is_limited, self._isolated = others, True, None
        self._link(list(own.values()))
        self.listener.relink(self.shared(self.slots_in(partition)))

    def adopt(self, layout: Layout, source: Store | None = None) -> None:
        """Move all shards, or those of the `source`, to a layout with more columns."""
        if layout is self.layout and not source:
            return
        source, new = source or self, SlotFormat(self.options, layout)
        old, arrays, count, rows = source.format, source.arrays, len(self.keys), source.window_rows
        self._use(new)
        wide = new.blank(capacity(count, count + self.spare_bytes / self.slot_bytes), rows)
        here, there = (np.hstack([*f.fields(old.layout).values()]) for f in (old, new))
        for slots in self.in_groups(np.arange(count)):
            images = new.defaults.repeat(len(slots), axis=0)
            images[:, there] = arrays.images(slots)[:, here]
            wide.put_images(slots, images)
        wide.metadata[:count], wide.queues[:] = arrays.metadata[:count], arrays.queues
        cells = (np.hstack([*f.row_fields(old.layout).values()]) for f in (old, new))
        for here, there in zip(*cells, strict=True) if rows else ():
            flat(wide.windows)[:rows, there] = flat(arrays.windows)[:rows, here]
        self.arrays = wide

    def savepoint(self, slot: int | slice) -> Callable[[], None]:
        """A function that undoes `adopt` and these slots' lags, if nothing is learnt meanwhile."""
        arrays, old, count = self.arrays, self.format, len(self.keys)
        history = arrays.histories[:count][slot].copy()

        def undo() -> None:
            if old is not self.format and count == len(self.keys):  # new keys need the new arrays
                self.arrays = arrays
                self._use(old)
            self.arrays.histories[count : len(self.keys)] = 0
            self.arrays.histories[:count][slot] = history

        return undo

    def _use(self, slot_format: SlotFormat) -> None:
        self.format, self.layout, width = slot_format, slot_format.layout, slot_format.layout.width
        learners = len(self.options.added_learners) * (6_000 + 500 * width + 32 * width**2)
        others = SLOT_METADATA.itemsize + _KEY_BYTES
        self._fixed_bytes = others + 8 * len(FIGURES) + TRACKER.itemsize
        self.slot_bytes = slot_format.defaults.nbytes + others + learners

    def _add(self, keys: list[Key]) -> list[int]:
        slots = [self._free.pop() for _ in range(min(len(keys), len(self._free)))]
        for slot, key in zip(slots, keys, strict=False):
            self.keys[slot] = key
        used, most = len(self.keys), len(self.keys) + self.spare_bytes / self.slot_bytes
        self.keys += keys[len(slots) :]
        slots += range(used, len(self.keys))
        if len(self.keys) > len(self.arrays.metadata):
            for name in SLOT_ARRAYS:  # one by one, so that each old array is freed
                larger = grown(getattr(self.arrays, name), len(self.keys), most)
                self.arrays = self.arrays._replace(**{name: larger})
        self.arrays.put_images(np.array(slots, np.int64), self.format.defaults)
        self._link(slots)
        if self.options.window:  # or a key might be let in, and then find no room for any row
            metadata, top = self.arrays.metadata, self.arrays.metadata["start"][NOBODY]
            starts = top + rings.SMALLEST * np.arange(len(slots) + 1)
            metadata["start"][[*slots, NOBODY]] = starts
            metadata["capacity"][slots] = rings.SMALLEST
            self._lengthen_pool(starts[-1])
        return slots

    def _lengthen_pool(self, size: int) -> None:
        if size > (pool := self.window_rows):
            slack = min(pool * POOL_SLACK, self.spare_bytes / self.format.row_bytes / 2)
            self.arrays = rings.resized(self.arrays, max(size, pool + int(slack)))

    def _link(self, slots: list[int]) -> None:
        """Put shards of distinct keys into their models' rings."""
        metadata, keys = self.arrays.metadata, map(self.keys.__getitem__, slots)
        firsts = map(self.leaders.setdefault, keys, slots, strict=True)
        leaders = np.fromiter(firsts, np.int64, len(slots))
        added = np.array(slots, np.int64)
        metadata["leader"][added], metadata["next"][added] = leaders, metadata["next"][leaders]
        metadata["next"][leaders], metadata["latest"][added] = added, NOBODY

    def _unlink(self, slot: int) -> list[int]:
        """Take a shard out of its ring. Returns the model's new leader, if it has shards left."""
        metadata, key = self.arrays.metadata, self.keys[slot]
        if others := self.ring(slot)[1:]:
            metadata["next"][others[-1]] = metadata["leader"][others] = others[0]
            self.leaders[key], metadata["latest"][others] = others[0], NOBODY
        else:
            del self.leaders[key]
        return others[:1]
