"""Giving each window a ring of rows, since a kernel cannot allocate."""

import numpy as np

from livefit.errors import LivefitError
from livefit.jit import Ints
from livefit.options import MAX_WINDOW_ROWS
from livefit.state.store import Store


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
    # A held row may join them, and one enters before one leaves.
    needs = ends - firsts + more + 1 + (statistics["holding"][slots] > 0 if is_loading else 1)
    if window and not window.is_time:
        needs = np.minimum(needs, int(window.size) + 1)
    for i in np.flatnonzero(needs > metadata["capacity"][slots]).tolist():
        slot, size = slots[i], 1 << int(needs[i] - 1).bit_length()
        spare_rows = store.spare_bytes / row_bytes
        if is_loading:
            store.require_room(size * row_bytes)
        while size > spare_rows and not is_loading:
            size //= 2
        if size > metadata["capacity"][slot]:
            rows = store.arrays.windows[ring_indexes(store, slot, firsts[i], ends[i])]
            store.give_rings(slots[i : i + 1], size)
            store.arrays.windows[ring_indexes(store, slot, firsts[i], ends[i])] = rows
    return bool((needs <= metadata["capacity"][slots]).all())
