"""Records that wait for their other half, by id."""

import io
import itertools
from collections.abc import Iterable

import numpy as np
import polars as pl

from livefit.jit import Floats, Ints, grown

SAVED_ENTRIES = 50_000
"""In one piece of the journal."""


class Waiting:
    """Each entry has a place: a row of `numbers` and of `objects`, and one of the `stamps`."""

    def __init__(self, numbers: int, objects: int, kind: type[pl.DataType] = pl.String) -> None:
        self.places: dict[str, int] = {}  # oldest first
        self.stamps: Floats = np.zeros(0)
        self.numbers: Floats = np.zeros((0, numbers))
        self.objects = np.zeros((0, objects), object)
        self._kind = kind
        self._ids = np.zeros(0, object)
        self._is_saved = np.zeros(0, bool)
        self._free = np.zeros(0, np.int64)
        self._free_count = 0
        self._gone: list[str] = []

    def __len__(self) -> int:
        return len(self.places)

    def reserve(self, ids: np.ndarray, stamps: Floats) -> Ints:
        """A place for each id. It waits only once it is among `places`."""
        if self._free_count < len(ids):
            used = len(self.stamps)
            for name in ("stamps", "numbers", "objects", "_ids", "_is_saved", "_free"):
                setattr(self, name, grown(getattr(self, name), used + len(ids)))
            self._set_free(np.arange(used, len(self.stamps))[::-1])
        self._free_count -= len(ids)
        places = self._free[self._free_count :][: len(ids)][::-1].copy()
        self.stamps[places], self._ids[places] = stamps, ids
        return places

    def release(self, places: Ints) -> None:
        """Of entries that have left `places`, or never joined it."""
        self._gone += self._ids[places[self._is_saved[places]]].tolist()
        self._ids[places] = self.objects[places] = self._is_saved[places] = 0
        self._set_free(places)

    def pop_before(self, stamp: float) -> Ints:
        places = np.fromiter(self.places.values(), np.int64, len(self))
        return self._pop(places[self.stamps[places] < stamp])

    def pop_oldest(self, count: int) -> Ints:
        return self._pop(np.fromiter(self.places.values(), np.int64, count))

    def take_changes(self, whole: bool) -> list[bytes]:
        """Arrow IPC tables: an entry for each row, but a null stamp for an id that has gone."""
        # An id that waits again is put last, so the unsaved entries are the last.
        newest: Iterable[int] = reversed(self.places.values())
        if not whole:
            is_saved = self._is_saved.data
            newest = itertools.takewhile(lambda place: not is_saved[place], newest)
        places, gone = np.fromiter(newest, np.int64)[::-1], [] if whole else self._gone
        self._is_saved[places], self._gone = True, []
        pieces = np.split(places, range(SAVED_ENTRIES, len(places), SAVED_ENTRIES))
        removals = [pl.DataFrame({"id": gone, "stamp": None})] if gone else []
        tables = (*removals, *(self._table(piece) for piece in pieces if len(piece)))
        return [table.write_ipc(None).getvalue() for table in tables]

    def load(self, data: bytes) -> None:
        table = pl.read_ipc(io.BytesIO(data))
        ids = table["id"].to_list()
        self.release(np.array([self.places.pop(i) for i in ids if i in self.places], np.int64))
        if not table["stamp"].has_nulls():
            places = self.reserve(np.array(ids, object), table["stamp"].to_numpy())
            for name, array in (("number", self.numbers), ("object", self.objects)):
                for j in range(array.shape[1]):
                    array[places, j] = table[f"{name} {j}"].to_numpy()
            self.places.update(zip(ids, places.tolist(), strict=True))
            self._is_saved[places] = True
        self._gone = []

    def _set_free(self, places: Ints) -> None:
        self._free[self._free_count :][: len(places)] = places
        self._free_count += len(places)

    def _pop(self, places: Ints) -> Ints:
        for id_ in self._ids[places].tolist():
            del self.places[id_]
        return places

    def _table(self, places: Ints) -> pl.DataFrame:
        objects = enumerate(self.objects[places].T.tolist())
        return pl.DataFrame(
            [
                pl.Series("id", self._ids[places].tolist(), pl.String),
                pl.Series("stamp", self.stamps[places]),
                *(pl.Series(f"number {j}", n) for j, n in enumerate(self.numbers[places].T)),
                *(pl.Series(f"object {j}", cells, self._kind) for j, cells in objects),
            ]
        )
