"""What every source hands to the pipeline."""

import bisect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from livefit.design.values import Rejects
from livefit.jit import Ints
from livefit_worker.columns.merge import Table
from livefit_worker.columns.records import taken

Origins = dict[str, Ints]
"""Where records came from: their `row`, or their `partition` and `offset`."""


@dataclass
class Batch:
    """Input records, a column for each field that the model reads."""

    count: int
    columns: dict[str, Any]  # polars series or numpy arrays, with a cell for every record
    rejects: Rejects  # the records that could not be read
    original: Callable[[int], bytes]  # a record as it came
    origins: Origins | None = None  # a file's rows are numbered once they are read
    message_key: Callable[[int], bytes | None] = lambda index: None
    from_debezium: bool = False  # whether the records are its events, without their schema

    @staticmethod
    def joined(batches: list[Batch]) -> Batch:
        if len(batches) == 1:
            return batches[0]
        firsts = [0, *itertools.accumulate(map(len, batches))]

        def locate(index: int) -> tuple[Batch, int]:
            return batches[number := bisect.bisect(firsts, index) - 1], index - firsts[number]

        return Batch(
            firsts[-1],
            {name: _joined([b.columns[name] for b in batches]) for name in batches[0].columns},
            {
                first + i: why
                for first, b in zip(firsts, batches, strict=False)
                for i, why in b.rejects.items()
            },
            lambda index: (at := locate(index))[0].original(at[1]),
            {
                name: _joined([(b.origins or {})[name] for b in batches])
                for name in batches[0].origins or ()
            },
            from_debezium=batches[0].from_debezium,
        )

    def __len__(self) -> int:
        return self.count

    def take(self, indexes: Ints) -> Batch:
        return Batch(
            len(indexes),
            {field: column[indexes] for field, column in self.columns.items()},
            taken(self.rejects, indexes),
            lambda index: self.original(int(indexes[index])),
            self.origins and {name: column[indexes] for name, column in self.origins.items()},
            lambda index: self.message_key(int(indexes[index])),
            self.from_debezium,
        )

    def split(self, count: int) -> tuple[Batch, Batch | None]:
        """The first so many, and any others."""
        if count >= self.count:
            return self, None
        return self._between(0, count), self._between(count, self.count)

    def _between(self, start: int, end: int) -> Batch:
        """As `take`, without a copy."""
        original, message_key = self.original, self.message_key
        return Batch(
            end - start,
            {field: column[start:end] for field, column in self.columns.items()},
            {index - start: why for index, why in self.rejects.items() if start <= index < end},
            lambda index: original(start + index),
            self.origins and {name: column[start:end] for name, column in self.origins.items()},
            lambda index: message_key(start + index),
            self.from_debezium,
        )

    def origin(self, index: int) -> dict[str, int]:
        return {name: int(column[index]) for name, column in (self.origins or {}).items()}


def first_pieces[Piece: Table](pieces: Iterator[Piece], count: int) -> list[Piece]:
    """Take pieces until there are at least this many rows, or no more."""
    first: list[Piece] = []
    while sum(map(len, first)) < count and (piece := next(pieces, None)) is not None:
        first.append(piece)
    return first


def first_rows(batches: Iterator[Batch], count: int) -> Batch | None:
    return Batch.joined(first) if (first := first_pieces(batches, count)) else None


def _joined(columns: list[Any]) -> Any:
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)
    return pl.concat([c.to_frame("_") for c in columns], how="vertical_relaxed", rechunk=True)["_"]
