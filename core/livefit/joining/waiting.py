"""Records that wait for their other half, by id."""

import io

import numpy as np
import polars as pl

from livefit.jit import Floats, Ints, grown
from livefit.joining.index import NOWHERE, Index, change_all, find_all, hashed

SAVED_ENTRIES = 50_000
"""In one piece of the journal."""


class Waiting:
    """Each entry has a place: its index in `ids`, `stamps`, `numbers` and `objects`."""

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

    def in_order(self, places: Ints | None = None) -> Ints:
        """Those that wait, of these places or of all, oldest first."""
        turns = self.index.turns
        places = np.flatnonzero(turns) if places is None else places[turns[places] > 0]
        return places[np.argsort(turns[places])]

    def reserve(self, hashes: Ints, stamps: Floats) -> Ints:
        """A place for each. It waits only once it is added to the `index`."""
        if self._free_count < len(stamps):
            self._grow(len(self.stamps) + len(stamps))
        self._free_count -= len(stamps)
        places = self._free[self._free_count :][: len(stamps)][::-1].copy()
        self.stamps[places], self.index.hashes[places] = stamps, hashes
        self._recent.append(places)
        return places

    def release(self, places: Ints) -> None:
        """Of entries that are not in the `index`."""
        self._gone += self.ids[places[self._is_saved[places]]].tolist()
        self.ids[places] = self.objects[places] = self._is_saved[places] = 0
        self._free[self._free_count :][: len(places)] = places
        self._free_count += len(places)

    def pop_before(self, stamp: float) -> Ints:
        return self._pop(self.in_order(np.flatnonzero(self.stamps < stamp)))

    def pop_oldest(self, count: int) -> Ints:
        places = np.flatnonzero(self.index.turns[: len(self.stamps) if count else 0])
        return self._pop(places[np.argpartition(self.index.turns[places], count - 1)[:count]])

    def take_changes(self, whole: bool) -> list[bytes]:
        """Arrow IPC tables: an entry for each row, but a null stamp for an id that has gone."""
        is_new = np.zeros(len(self.stamps), bool)
        is_new[np.concatenate(self._recent)] = True
        places = self.in_order(None if whole else np.flatnonzero(is_new))
        removals = (
            [pl.DataFrame({"id": self._gone, "stamp": None})] if self._gone and not whole else []
        )
        self._is_saved[places] = True
        self.forget_changes()
        pieces = np.split(places, range(SAVED_ENTRIES, len(places), SAVED_ENTRIES))
        tables = (*removals, *(self._table(piece) for piece in pieces if len(piece)))
        return [table.write_ipc(None).getvalue() for table in tables]

    def forget_changes(self) -> None:
        self._recent, self._gone = self._recent[:1], []

    def load(self, data: bytes) -> None:
        table = pl.read_ipc(io.BytesIO(data))
        hashes, places = hashed(table["id"]), np.empty(len(table), np.int64)
        find_all(self.index, hashes, places)
        self.release(self._pop(places[places != NOWHERE]))
        if not table["stamp"].has_nulls():
            places = self.reserve(hashes, table["stamp"].to_numpy())
            self.ids[places], self._is_saved[places] = table["id"].to_numpy(), True
            for name, array in (("number", self.numbers), ("object", self.objects)):
                for j in range(array.shape[1]):
                    array[places, j] = table[f"{name} {j}"].to_numpy()
            change_all(self.index, places, True)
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

    def _pop(self, places: Ints) -> Ints:
        change_all(self.index, places, False)
        return places

    def _table(self, places: Ints) -> pl.DataFrame:
        objects = enumerate(self.objects[places].T.tolist())
        return pl.DataFrame(
            [
                pl.Series("id", self.ids[places].tolist(), pl.String),
                pl.Series("stamp", self.stamps[places]),
                *(pl.Series(f"number {j}", n) for j, n in enumerate(self.numbers[places].T)),
                *(pl.Series(f"object {j}", cells, self._kind) for j, cells in objects),
            ]
        )
