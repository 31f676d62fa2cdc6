"""A window keeps its rows, in a ring, so that a fit holds no trace of those that have left."""

import math

from livefit.design import rows
from livefit.jit import Floats, inner_kernel
from livefit.learn.rules import Rules
from livefit.state.arrays import Record, ShardArrays


@inner_kernel
def has_window(rules: Rules) -> bool:
    return not math.isinf(rules.window)


@inner_kernel
def index_of(meta: Record, number: int) -> int:
    """Where a shard's row of this number stands in `ShardArrays.windows`."""
    return int(meta.start + (number & (meta.capacity - 1)))


@inner_kernel
def has_room(arrays: ShardArrays, rules: Rules, slot: int, z: Floats) -> bool:
    """A ring that could not grow still takes a row that pushes another out."""
    stats, meta = arrays.statistics[slot], arrays.metadata[slot]
    oldest = stats.first + int(stats.holding)  # a held row pushes out the one before
    if meta.capacity - (stats.end - stats.first) - stats.holding >= 2:
        return True
    if not rules.window_by_time:
        return bool(meta.capacity > rules.window)
    return bool(
        oldest < stats.end
        and z[rows.TIME] - arrays.windows[index_of(meta, oldest)][rows.TIME] >= rules.window
    )


@inner_kernel
def insert(arrays: ShardArrays, rules: Rules, slot: int, z: Floats) -> None:
    """Rows stand in the order in which they will leave."""
    stats, meta = arrays.statistics[slot], arrays.metadata[slot]
    windows, time = arrays.windows, z[rows.TIME]
    number, step, last = stats.end, -1, stats.first
    # Making room from the nearer end keeps a newest-first file as quick as an oldest-first one.
    if rules.window_by_time and stats.first < stats.end:
        if time < windows[index_of(meta, (stats.first + stats.end) >> 1)][rows.TIME]:
            number, step, last = stats.first - 1, 1, stats.end - 1
        while number != last:
            other = windows[index_of(meta, number + step)]
            if (other[rows.TIME] <= time) == (step < 0):
                break
            rows.copy(other, windows[index_of(meta, number)])
            number += step
    rows.copy(z, windows[index_of(meta, number)])
    if step < 0:
        stats.end += 1
    else:
        number = stats.first = stats.first - 1
    meta.changed_from = min(meta.changed_from, number)


@inner_kernel
def has_left(rules: Rules, z: Floats, model: Record) -> bool:
    age = model.time - z[rows.TIME] if rules.window_by_time else model.learnt - z[rows.NUMBER]
    return bool(age >= rules.window)
