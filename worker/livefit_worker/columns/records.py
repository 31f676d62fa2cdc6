"""Kafka records, a column at a time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from livefit.design.values import Rejects
from livefit.jit import Ints
from livefit_worker.columns.binary import BinaryArray


@dataclass
class Records:
    """Committed records of one partition, in order."""

    offsets: Ints
    timestamps: Ints  # in milliseconds
    keys: BinaryArray
    values: BinaryArray
    headers: BinaryArray  # each record's, as they are on the wire
    unreadable: Rejects  # batches that would not inflate: each stands as one record, still packed
    next_offset: int
    leader_epoch: int = -1  # of the last batch that was fetched with them

    def __len__(self) -> int:
        return len(self.offsets)

    def take(self, indexes: Ints | slice) -> Self:
        return replace(
            self,
            offsets=self.offsets[indexes],
            timestamps=self.timestamps[indexes],
            keys=self.keys.take(indexes),
            values=self.values.take(indexes),
            headers=self.headers.take(indexes),
            unreadable=self.unreadable and taken(self.unreadable, np.arange(len(self))[indexes]),
        )

    def split(self, count: int) -> tuple[Self, Self | None]:
        """The first so many, and any others."""
        if count >= len(self):
            return self, None
        first, rest = self.take(slice(count)), self.take(slice(count, None))
        return replace(first, next_offset=int(rest.offsets[0])), rest

    def before(self, offset: int) -> Self:
        first, _ = self.split(int(np.searchsorted(self.offsets, offset)))
        return replace(first, next_offset=min(first.next_offset, offset))


def taken(rejects: Rejects, indexes: Ints) -> Rejects:
    """The rejects at these indexes, by their place among them."""
    places = np.flatnonzero(np.isin(indexes, list(rejects))).tolist() if rejects else []
    return {place: rejects[int(indexes[place])] for place in places}
