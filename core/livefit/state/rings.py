"""Each window's rows, in order of arrival, in a ring within one pool.

A shard numbers its rows from `first` to `end`, and row `base` stands at the ring's `start`.
NOBODY's `start` is where the pool's unused part begins.
"""

import numpy as np
from numba.extending import register_jitable

from livefit.design import rows
from livefit.jit import Ints, inner_kernel, lean_kernel, unsigned
from livefit.state.arrays import NOBODY, Record, ShardArrays

SMALLEST = 4


def indexes(meta: Record, first: int, end: int) -> Ints:
    """Where a shard's rows of these numbers stand in `ShardArrays.windows`."""
    return np.asarray(meta["start"] + (np.arange(first, end) - meta["base"]) % meta["capacity"])


@inner_kernel
def index_of(meta: Record, number: int) -> int:
    return unsigned(meta.start + (number - meta.base) % meta.capacity)


@register_jitable
def next_size(metadata: np.ndarray, slot: int) -> int:
    """The last ring of the pool grows where it is, so it can afford small steps."""
    size = int(metadata[slot]["capacity"])
    return size + 2 + (size >> (3 if free_from(metadata, slot) == metadata[slot]["start"] else 1))


@register_jitable
def free_from(metadata: np.ndarray, slot: int) -> int:
    """Where a larger ring for this slot would start."""
    start, top = metadata[slot]["start"], metadata[NOBODY]["start"]
    return int(start if start + metadata[slot]["capacity"] == top else top)


@lean_kernel
def grow(arrays: ShardArrays, slot: int, size: int) -> bool:
    """False when the pool has no room for a ring of this size."""
    meta, stats = arrays.metadata[slot], arrays.statistics[slot]
    start = free_from(arrays.metadata, slot)
    if start + size > len(arrays.windows):
        return False
    if start != meta.start:
        _move(arrays, meta.start, start, meta.capacity)
    head, shift = (stats.first - meta.base) % meta.capacity, 0
    if head + stats.end - stats.first > meta.capacity:  # the rows wrap round, so open a gap
        shift = size - meta.capacity
        for at in range(start + meta.capacity - 1, start + head - 1, -1):
            rows.copy(arrays.windows[at], arrays.windows[at + shift])
    meta.start, meta.capacity, meta.base = start, size, stats.first - head - shift
    arrays.metadata[NOBODY].start = start + size
    return True


def pack(arrays: ShardArrays) -> None:
    """Close the gaps that outgrown and removed rings have left."""
    slots = np.flatnonzero(arrays.metadata["capacity"])
    _slide(arrays, slots[np.argsort(arrays.metadata["start"][slots])])


def resized(arrays: ShardArrays, size: int) -> ShardArrays:
    """The system does this without a copy. No view of the pool may outlive the call."""
    for array in (arrays.windows, arrays.queues):
        array.resize((size, *array.shape[1:]), refcheck=False)
    return arrays._replace()


@lean_kernel
def _slide(arrays: ShardArrays, slots: Ints) -> None:
    top = 0
    for slot in slots:
        meta = arrays.metadata[slot]
        if meta.start != top:
            _move(arrays, meta.start, top, meta.capacity)
        meta.start, top = top, top + meta.capacity
    arrays.metadata[NOBODY].start = top


@inner_kernel
def _move(arrays: ShardArrays, source: int, target: int, count: int) -> None:
    for i in range(count):
        rows.copy(arrays.windows[source + i], arrays.windows[target + i])
        for column in range(arrays.queues.shape[1]):
            arrays.queues[target + i, column] = arrays.queues[source + i, column]
