"""A run of one partition's records, decoded and ready to be processed."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from livefit.eventtime import interleaved
from livefit.jit import Floats, Ints
from livefit_worker.columns.batch import Batch
from livefit_worker.columns.records import Records
from livefit_worker.pipeline import sent_times
from livefit_worker.serde.record_decoder import RecordDecoder, without_tombstones


class Side(NamedTuple):
    """The records of one topic."""

    fetched: Records | None = None
    kept: Records | None = None  # without the tombstones
    batch: Batch | None = None  # those, decoded

    def split(self, count: int) -> tuple[Side, Side]:
        """Those up to so many kept records, and the others."""
        fetched, kept, batch = self
        if not (fetched and kept and batch) or count == len(kept):
            return self, Side()
        if not count:
            return Side(), self
        cut = int(np.searchsorted(fetched.offsets, kept.offsets[count]))
        halves = fetched.split(cut), kept.split(count), batch.split(count)
        first, rest = map(Side, *halves, strict=True)
        return first, rest


@dataclass
class Piece:
    """A partition's next records, with a side for the rows and one for any labels."""

    partition: int
    sides: list[Side]
    times: Floats | None = None
    """By which its records take turns with those of other partitions, if they have to."""

    def __len__(self) -> int:
        return sum(len(side.kept or ()) for side in self.sides)

    @property
    def size(self) -> int:
        """In records, tombstones included."""
        return sum(len(side.fetched or ()) for side in self.sides)

    @property
    def rows(self) -> Side:
        return self.sides[0]

    @property
    def last_time(self) -> float:
        return -math.inf if self.times is None else float(self.times[-1:].max(initial=-math.inf))

    @property
    def sent_times(self) -> list[Floats]:
        """Of each side's kept records."""
        kept = (side.kept for side in self.sides)
        return [sent_times(records.timestamps) if records else np.zeros(0) for records in kept]

    @property
    def order(self) -> Ints:
        """Indexes into the kept records of all sides, end to end, by their timestamps."""
        return interleaved(*self.sent_times)

    def keys(self, field: str | None) -> pl.Series:
        """The key of each row; or just None, where there is only one model."""
        if not (batch := self.rows.batch):
            return pl.Series([], dtype=pl.String)
        return pl.Series([None] if field is None else batch.columns[field], dtype=pl.String)

    def split(self, count: int) -> tuple[Piece, Piece | None]:
        """The first so many in that order, and any others."""
        if count >= len(self):
            return self, None
        rows = len(self.rows.kept or ())
        rows = count if rows == len(self) else int(np.count_nonzero(self.order[:count] < rows))
        halves = map(Side.split, self.sides, (rows, count - rows), strict=False)
        first, rest = zip(*halves, strict=True)
        return Piece(self.partition, list(first)), Piece(self.partition, list(rest))


def decode(decoders: list[RecordDecoder], partition: int, fetched: list[Records | None]) -> Piece:
    """The two lists have an entry for each topic."""
    sides = []
    for decoder, records in zip(decoders, fetched, strict=True):
        kept = records and without_tombstones(records)
        sides.append(Side(records, kept, decoder.decode_records(kept, partition) if kept else None))
    return Piece(partition, sides)
