"""Records that wait for their other half, by id."""

import io

import numpy as np
import polars as pl

from livefit.jit import Floats, Ints, grown
from livefit.join.index import NOWHERE, Index, change_all, find_all, hashed

SAVED_ENTRIES = 50_000
"""In one piece of the changelog."""


class JoinBuffer:
    """Holds records by id. Each has a slot in `ids`, `stamps`, `numbers` and `objects`."""

    def __init__(self, numbers: int, objects: int, kind: type[pl.DataType] = pl.String) -> None:
        self.ids, self.objects = np.zeros(0, object), np.zeros((0, objects), object)
        self.stamps: Floats = np.zeros(0)
        self.numbers: Floats = np.zeros((0, numbers))
        self._kind, self._is_saved = kind, np.zeros(0, bool)
        self._free = nothing = np.zeros(0, np.int64)
        self.index = Index(
            np.full(1, NOWHERE), nothing.reshape(0, 2), nothing, np.zeros(2, np.int64)
        )
        self._free_count, self._recent, self._gone = 0, [nothing], list[str]()

    def __len__(self) -> int:
        return int(self.index.counts[0])

    def in_order(self, slots: Ints | None = None) -> Ints:
        """Those that wait, of these slots or of all, oldest first."""
        turns = self.index.turns
        slots = np.flatnonzero(turns) if slots is None else slots[turns[slots] > 0]
        return slots[np.argsort(turns[slots])]

    def reserve(self, hashes: Ints, stamps: Floats) -> Ints:
        """A slot for each. It waits only once it is added to the `index`."""
        if self._free_count < len(stamps):
            self._grow(len(self.stamps) + len(stamps))
        self._free_count -= len(stamps)
        slots = self._free[self._free_count :][: len(stamps)][::-1].copy()
        self.stamps[slots], self.index.hashes[slots] = stamps, hashes
        self._recent.append(slots)
        return slots

    def release(self, slots: Ints) -> None:
        """Of entries that are not in the `index`."""
        self._gone += self.ids[slots[self._is_saved[slots]]].tolist()
        self.ids[slots] = self.objects[slots] = self._is_saved[slots] = 0
        self._free[self._free_count :][: len(slots)] = slots
        self._free_count += len(slots)

    def pop_before(self, stamp: float) -> Ints:
        return self._pop(self.in_order(np.flatnonzero(self.stamps < stamp)))

    def pop_oldest(self, count: int) -> Ints:
        slots = np.flatnonzero(self.index.turns[: len(self.stamps) if count else 0])
        return self._pop(slots[np.argpartition(self.index.turns[slots], count - 1)[:count]])

    def take_changes(self, whole: bool) -> list[bytes]:
        """Arrow IPC tables: an entry for each row, but a null stamp for an id that has gone."""
        is_new = np.zeros(len(self.stamps), bool)
        is_new[np.concatenate(self._recent)] = True
        slots = self.in_order(None if whole else np.flatnonzero(is_new))
        removals = (
            [pl.DataFrame({"id": self._gone, "stamp": None})] if self._gone and not whole else []
        )
        self._is_saved[slots] = True
        self.forget_changes()
        pieces = np.split(slots, range(SAVED_ENTRIES, len(slots), SAVED_ENTRIES))
        tables = (*removals, *(self._table(piece) for piece in pieces if len(piece)))
        return [table.write_ipc(None).getvalue() for table in tables]

    def forget_changes(self) -> None:
        self._recent, self._gone = self._recent[:1], []

    def load(self, data: bytes) -> None:
        table = pl.read_ipc(io.BytesIO(data))
        hashes, slots = hashed(table["id"]), np.empty(len(table), np.int64)
        find_all(self.index, hashes, slots)
        self.release(self._pop(slots[slots != NOWHERE]))
        if not table["stamp"].has_nulls():
            slots = self.reserve(hashes, table["stamp"].to_numpy())
            self.ids[slots], self._is_saved[slots] = table["id"].to_numpy(), True
            for name, array in (("number", self.numbers), ("object", self.objects)):
                for j in range(array.shape[1]):
                    column = table.get_column(f"{name} {j}", default=None)  # older ones have fewer
                    array[slots, j] = np.nan if column is None else column.to_numpy()
            change_all(self.index, slots, True)
        self.forget_changes()

    def _grow(self, size: int) -> None:
        used, waiting, (_, hashes, turns, counts) = len(self.stamps), self.in_order(), self.index
        for name in ("ids", "stamps", "numbers", "objects", "_is_saved", "_free"):
            setattr(self, name, grown(getattr(self, name), size))
        size, counts[0] = len(self.stamps), 0
        buckets = np.full(1 << (2 * size).bit_length(), NOWHERE)
        self.index = Index(buckets, grown(hashes, size), grown(turns, size), counts)
        change_all(self.index, waiting, True)
        # Below those that are free already, whose memory has been touched.
        spare = np.arange(used, size)[::-1]
        self._free[: len(spare) + self._free_count] = np.append(
            spare, self._free[: self._free_count]
        )
        self._free_count += len(spare)

    def _pop(self, slots: Ints) -> Ints:
        change_all(self.index, slots, False)
        return slots

    def _table(self, slots: Ints) -> pl.DataFrame:
        objects = enumerate(self.objects[slots].T.tolist())
        return pl.DataFrame(
            [
                pl.Series("id", self.ids[slots].tolist(), pl.String),
                pl.Series("stamp", self.stamps[slots]),
                *(pl.Series(f"number {j}", n) for j, n in enumerate(self.numbers[slots].T)),
                *(pl.Series(f"object {j}", cells, self._kind) for j, cells in objects),
            ]
        )
