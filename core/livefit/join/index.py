"""A hash table from ids to slots, for kernels.

An id is known by 128 bits of hash, which are never stored. Linear probing, at most half full.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from livefit.jit import Ints, inner_kernel, lean_kernel

NOWHERE = -1


class Index(NamedTuple):
    """Finds the slot of an id in a join buffer."""

    buckets: Ints  # each a slot, or NOWHERE; their number is a power of two
    hashes: Ints  # (slots, 2)
    turns: Ints  # for each slot, its number in the order of adding; 0 when it is not in the table
    counts: Ints  # of the slots in the table, and of all that ever were


def hashed(ids: pl.Series) -> Ints:
    return np.column_stack([ids.hash(seed).to_numpy() for seed in (1, 2)]).view(np.int64)


@inner_kernel
def find(index: Index, first: int, second: int) -> int:
    mask = len(index.buckets) - 1
    at = first & mask
    while True:
        slot = index.buckets[at]
        if slot == NOWHERE or (index.hashes[slot, 0] == first and index.hashes[slot, 1] == second):
            return int(slot)
        at = (at + 1) & mask


@inner_kernel
def add(index: Index, slot: int) -> None:
    mask = len(index.buckets) - 1
    at = index.hashes[slot, 0] & mask
    while index.buckets[at] != NOWHERE:
        at = (at + 1) & mask
    index.counts[0] += 1
    index.counts[1] += 1
    index.buckets[at], index.turns[slot] = slot, index.counts[1]


@inner_kernel
def drop(index: Index, slot: int) -> None:
    """Later entries of the run move back over the gap, unless that would pass their own bucket."""
    buckets, mask = index.buckets, len(index.buckets) - 1
    gap = index.hashes[slot, 0] & mask
    while buckets[gap] != slot:
        gap = (gap + 1) & mask
    at = (gap + 1) & mask
    while buckets[at] != NOWHERE:
        if (at - index.hashes[buckets[at], 0]) & mask >= (at - gap) & mask:
            buckets[gap], gap = buckets[at], at
        at = (at + 1) & mask
    buckets[gap], index.turns[slot] = NOWHERE, 0
    index.counts[0] -= 1


@lean_kernel
def find_all(index: Index, hashes: Ints, slots: Ints) -> None:
    for i in range(len(slots)):
        slots[i] = find(index, hashes[i, 0], hashes[i, 1])


@lean_kernel
def change_all(index: Index, slots: Ints, is_adding: bool) -> None:
    for slot in slots:
        if is_adding:
            add(index, slot)
        else:
            drop(index, slot)
