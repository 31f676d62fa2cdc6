"""Giving each shard a slot in the arrays, and growing them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from livefit.algebra import factor
from livefit.algebra.sums import triangle_places, triangle_size
from livefit.errors import LivefitError
from livefit.jit import Ints, grown
from livefit.learning.rules import Rules
from livefit.learning.shards import BOOK, DESK, Shards
from livefit.learning.totals import Workspace, rederive
from livefit.options import MAX_WINDOW_ROWS, Options
from livefit.terms.lags import history_size, lag_table
from livefit.terms.layout import Layout
from livefit.terms.rows import EXTRA_COLUMNS

Key = str | None

NOBODY = 0
"""A slot that stays empty, for predicting rows whose key has no model."""
UNPLACED = -1
"""In place of a partition, for a loaded shard that goes to whichever one first brings its key."""
_FREE = -2
_FIRST_PLACE = 1 << 32  # a window may grow backwards from here


class Store:
    def __init__(self, options: Options, layout: Layout) -> None:
        self.options = options
        self._use(layout)
        self._may_hold = np.isfinite(self.rules.jump_s)
        self.shards = self.blank(1, layout)
        self.shards.desks["partition"] = _FREE
        self.slots: dict[int, dict[Key, int]] = defaultdict(dict)
        self.leaders: dict[Key, int] = {}
        self.keys: list[Key] = [None]
        self.attached: dict[int, dict[str, Any]] = defaultdict(dict)
        """Other learners' states by slot and name: bytes as loaded, or objects with `to_bytes`."""
        self._free: list[int] = []
        self._window_rows_used = 0

    def blank(self, count: int, layout: Layout, window_rows: int = 0) -> Shards:
        width, row = layout.width, (2, layout.width + EXTRA_COLUMNS)
        return Shards(
            np.zeros(count, BOOK),
            np.zeros((count, 2, 0 if self.options.window else triangle_size(width))),
            np.zeros((count, factor.factor_size(width))),
            np.zeros((count, history_size(lag_table(layout.formula.inputs)))),
            np.zeros((count, *row) if self._may_hold else (count, 2, 0)),
            np.zeros(count, DESK),
            np.zeros((window_rows, *row)),
        )

    def slots_in(self, partition: int) -> Ints:
        return np.flatnonzero(self.shards.desks["partition"][: len(self.keys)] == partition)

    def slot_for(self, key: Key, partition: int) -> int:
        """The shard's slot, made if it is new."""
        return self.slots[partition].get(key) or int(self.slots_for([key], partition)[0])

    def slots_for(self, keys: list[Key], partition: int) -> Ints:
        """The keys are distinct."""
        known, unplaced = self.slots[partition], self.slots[UNPLACED]
        if new := [key for key in keys if key not in known]:
            placed = {key: unplaced.pop(key) for key in new if key in unplaced} if unplaced else {}
            fresh = [key for key in new if key not in placed]
            placed.update(zip(fresh, self._add(fresh), strict=True))
            known.update(placed)
            desks, slots = self.shards.desks, np.fromiter(placed.values(), np.int64)
            desks["partition"][slots], desks["changed"][slots] = partition, True
            for name in ("changed_from", "saved_first", "saved_end"):
                desks[name][slots] = 0
        return np.fromiter(map(known.__getitem__, keys), np.int64, len(keys))

    def ring(self, slot: int) -> list[int]:
        """The slots of one model, from this one on."""
        ring, following = [slot], self.shards.desks["next"]
        while following[ring[-1]] != slot:
            ring.append(int(following[ring[-1]]))
        return ring

    def are_alone(self, slots: Ints) -> bool:
        """Whether each of these shards is the whole of its model."""
        has_rings = len(self.keys) - 1 - len(self._free) > len(self.leaders)
        return not has_rings or bool((self.shards.desks["next"][slots] == slots).all())

    def remove(self, slot: int) -> None:
        key, desks = self.keys[slot], self.shards.desks
        del self.slots[desks["partition"][slot]][key]
        if others := self.ring(slot)[1:]:
            desks["next"][others[-1]] = desks["leader"][others] = self.leaders[key] = others[0]
            self.rederive(others[:1])
        else:
            del self.leaders[key]
        for array in self.shards[:-2]:
            array[slot] = 0
        desks["partition"][slot] = _FREE
        self.attached.pop(slot, None)
        self._free.append(slot)

    def rederive(self, slots: Sequence[int] | Ints) -> None:
        for slot in slots:
            rederive(self.shards, self.rules, int(slot), self.work)

    def adopt(self, layout: Layout) -> None:
        """Move everything to a layout with more levels."""
        if layout is not self.layout:
            self.shards = self.widened(self.shards, self.layout, layout)
            self._use(layout)

    def inherit(self, other: "Store") -> None:
        """Take over the one shard of a model whose formula has only the first of these terms."""
        self.shards = self.widened(other.shards, other.layout, self.layout)
        self._window_rows_used = other._window_rows_used

    def revert(self, shards: Shards, layout: Layout) -> None:
        """Undo `adopt`, when nothing has been learnt since."""
        self.shards = shards
        self._use(layout)

    def widened(self, shards: Shards, old: Layout, new: Layout) -> Shards:
        columns, width = old.places_in(new), new.width
        wide = self.blank(len(shards.books), new, len(shards.windows))
        wide.factors[:] = factor.widened(shards.factors, columns, width)
        if shards.sums.size:
            wide.sums[..., triangle_places(columns, width)] = shards.sums
        row = np.append(columns, width + np.arange(EXTRA_COLUMNS))
        wide.windows[..., row] = shards.windows
        if shards.held.size:
            wide.held[..., row] = shards.held
        return wide._replace(books=shards.books, histories=shards.histories, desks=shards.desks)

    def window_places(self, slot: int, first: int, end: int) -> Ints:
        desk = self.shards.desks[slot]
        return np.asarray(desk["start"] + (np.arange(first, end) & (desk["capacity"] - 1)))

    def make_room(self, arrivals: Ints) -> None:
        """Grow windows for one more row at each of these slots, since a kernel cannot."""
        slots, more = np.unique(arrivals, return_counts=True)
        books, desks = self.shards.books, self.shards.desks
        firsts, ends = books["first"][slots], books["end"][slots]
        if (ends - firsts).max(initial=0) > MAX_WINDOW_ROWS:
            raise LivefitError(f"a window holds over {MAX_WINDOW_ROWS:,} rows: try --half-life")
        needs = ends - firsts + more + 1  # a held row may join them
        if not self.rules.window_by_time:
            needs = np.minimum(needs, int(self.rules.window) + 1)
        for i in np.flatnonzero(needs > desks["capacity"][slots]).tolist():
            slot, capacity = slots[i], 1 << int(needs[i] - 1).bit_length()
            rows = self.shards.windows[self.window_places(slot, firsts[i], ends[i])]
            desks["start"][slot], desks["capacity"][slot] = self._window_rows_used, capacity
            self._window_rows_used += capacity
            self.shards = self.shards._replace(
                windows=grown(self.shards.windows, self._window_rows_used)
            )
            self.shards.windows[self.window_places(slot, firsts[i], ends[i])] = rows

    def _use(self, layout: Layout) -> None:
        self.layout, self.rules = layout, Rules.of(self.options, layout)
        self.work = Workspace.of(layout.width)

    def _add(self, keys: list[Key]) -> list[int]:
        slots = [self._free.pop() for _ in range(min(len(keys), len(self._free)))]
        for slot, key in zip(slots, keys, strict=False):
            self.keys[slot] = key
        used = len(self.keys)
        self.keys += keys[len(slots) :]
        slots += range(used, len(self.keys))
        if len(self.keys) > len(self.shards.books):
            for name in Shards._fields[:-1]:  # one by one, so that each old array is freed
                larger = grown(getattr(self.shards, name), len(self.keys))
                self.shards = self.shards._replace(**{name: larger})
        desks, books, added = self.shards.desks, self.shards.books, np.array(slots, np.int64)
        leaders = np.fromiter(map(self.leaders.setdefault, keys, slots), np.int64, len(keys))
        desks["leader"][added], desks["next"][added] = leaders, desks["next"][leaders]
        desks["next"][leaders] = added
        books["seen"][added] = -np.inf
        books["first"][added] = books["end"][added] = _FIRST_PLACE
        return slots
