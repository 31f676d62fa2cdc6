"""Kafka records, a column at a time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from livefit.jit import Ints
from livefit.terms.values import Faults
from livefit_worker.spans import Spans


@dataclass
class Records:
    """Committed records of one partition, in order."""

    offsets: Ints
    timestamps: Ints  # in milliseconds
    keys: Spans
    values: Spans
    headers: Spans  # each record's, as they are on the wire
    unreadable: Faults  # batches that would not inflate: each stands as one record, still packed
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


def taken(faults: Faults, indexes: Ints) -> Faults:
    """The faults at these indexes, by their place among them."""
    places = np.flatnonzero(np.isin(indexes, list(faults))).tolist() if faults else []
    return {place: faults[int(indexes[place])] for place in places}
