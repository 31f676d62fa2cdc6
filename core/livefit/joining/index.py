"""A hash table from ids to places, for kernels.

An id is known by 128 bits of hash, which are never stored. Linear probing, at most half full.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from livefit.jit import Ints, inner_kernel, lean_kernel

NOWHERE = -1


class Index(NamedTuple):
    buckets: Ints  # each a place, or NOWHERE; their number is a power of two
    hashes: Ints  # (places, 2)
    turns: Ints  # for each place, its number in the order of adding; 0 when it is not in the table
    counts: Ints  # of the places in the table, and of all that ever were


def hashed(ids: pl.Series) -> Ints:
    return np.column_stack([ids.hash(seed).to_numpy() for seed in (1, 2)]).view(np.int64)


@inner_kernel
def find(index: Index, first: int, second: int) -> int:
    mask = len(index.buckets) - 1
    at = first & mask
    while True:
        place = index.buckets[at]
        if place == NOWHERE or (
            index.hashes[place, 0] == first and index.hashes[place, 1] == second
        ):
            return int(place)
        at = (at + 1) & mask


@inner_kernel
def add(index: Index, place: int) -> None:
    mask = len(index.buckets) - 1
    at = index.hashes[place, 0] & mask
    while index.buckets[at] != NOWHERE:
        at = (at + 1) & mask
    index.counts[0] += 1
    index.counts[1] += 1
    index.buckets[at], index.turns[place] = place, index.counts[1]


@inner_kernel
def drop(index: Index, place: int) -> None:
    """Later entries of the run move back over the gap, unless that would pass their own bucket."""
    buckets, mask = index.buckets, len(index.buckets) - 1
    gap = index.hashes[place, 0] & mask
    while buckets[gap] != place:
        gap = (gap + 1) & mask
    at = (gap + 1) & mask
    while buckets[at] != NOWHERE:
        if (at - index.hashes[buckets[at], 0]) & mask >= (at - gap) & mask:
            buckets[gap], gap = buckets[at], at
        at = (at + 1) & mask
    buckets[gap], index.turns[place] = NOWHERE, 0
    index.counts[0] -= 1


@lean_kernel
def find_all(index: Index, hashes: Ints, places: Ints) -> None:
    for i in range(len(places)):
        places[i] = find(index, hashes[i, 0], hashes[i, 1])


@lean_kernel
def change_all(index: Index, places: Ints, is_adding: bool) -> None:
    for place in places:
        if is_adding:
            add(index, place)
        else:
            drop(index, place)
