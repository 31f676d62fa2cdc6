"""Giving each window a ring of rows, since a kernel cannot allocate."""

import numpy as np

from livefit.errors import LivefitError
from livefit.jit import Ints, grown
from livefit.options import MAX_WINDOW_ROWS
from livefit.state.store import Store

SMALLEST_RING = 4


def ring_indexes(store: Store, slot: int, first: int, end: int) -> Ints:
    """Where a shard's rows of these numbers stand in `ShardArrays.windows`."""
    meta = store.arrays.metadata[slot]
    return np.asarray(meta["start"] + (np.arange(first, end) & (meta["capacity"] - 1)))


def make_room(store: Store, arrivals: Ints, is_loading: bool = False) -> bool:
    """Grow the rings for one more row at each of these slots. False when memory is too short."""
    slots, more = np.unique(arrivals, return_counts=True)
    statistics, metadata, window = (
        store.arrays.statistics,
        store.arrays.metadata,
        store.options.window,
    )
    firsts, ends, row_bytes = (
        statistics["first"][slots],
        statistics["end"][slots],
        store.format.row_bytes,
    )
    if (ends - firsts).max(initial=0) > MAX_WINDOW_ROWS:
        raise LivefitError(f"a window holds over {MAX_WINDOW_ROWS:,} rows: try --half-life")
    needs = ends - firsts + more + 2  # a held row may join them, and one enters before one leaves
    if window and not window.is_time:
        needs = np.minimum(needs, int(window.size) + 1)
    for i in np.flatnonzero(needs > metadata["capacity"][slots]).tolist():
        slot, size = slots[i], max(1 << int(needs[i] - 1).bit_length(), SMALLEST_RING)
        spare_rows = store.spare_bytes / row_bytes
        if is_loading:
            store.require_room(size * row_bytes)
        while size > spare_rows and not is_loading:
            size //= 2
        if size > max(metadata["capacity"][slot], SMALLEST_RING - 1):
            rows = store.arrays.windows[ring_indexes(store, slot, firsts[i], ends[i])]
            metadata["start"][slot], metadata["capacity"][slot] = (start := store.window_rows), size
            store.window_rows += size
            pool = grown(store.arrays.windows, store.window_rows, start + spare_rows)
            pool[ring_indexes(store, slot, firsts[i], ends[i])] = rows
            store.arrays = store.arrays._replace(windows=pool)
    return bool((needs <= metadata["capacity"][slots]).all())
