"""A window keeps its rows, so that a fit holds no trace of those that have left.

Rows stay in order of arrival, so a late one changes no stored page but the last. Where time
matters, those that are in the fit also wait in a heap, by the order in which they will leave.
"""

import math

from numba.extending import register_jitable

from livefit.design import rows
from livefit.jit import Floats, inner_kernel, lean_kernel
from livefit.learn import clock as clocks
from livefit.learn.rules import Rules
from livefit.state import rings
from livefit.state.arrays import Record, ShardArrays
from livefit.state.rings import index_of

NO_ROW = -1


@inner_kernel
def has_window(rules: Rules) -> bool:
    return not math.isinf(rules.window)


@inner_kernel
def has_left(rules: Rules, z: Floats, totals: Record) -> bool:
    return _age(rules, _place(rules, z), totals) >= rules.window


@inner_kernel
def is_in(rules: Rules, z: Floats, track: Record, model: Record) -> bool:
    """Whether a stored row is in the fit, when this track of its shard is shown."""
    is_sound = z[rows.KIND] != rows.INCOMPLETE and not z[rows.TIME] > track.time
    return is_sound and not has_left(rules, z, model)


@inner_kernel
def has_room(arrays: ShardArrays, rules: Rules, slot: int) -> bool:
    """One row enters before another leaves, so a ring must have a place to spare."""
    stats, capacity = arrays.statistics[slot], arrays.metadata[slot].capacity
    has_all = capacity > rules.window and not rules.forgets_by_time
    return bool(has_all or capacity - (stats.end - stats.first) > 1)


@register_jitable
def wanted_size(arrays: ShardArrays, rules: Rules, slot: int) -> int:
    size = rings.next_size(arrays.metadata, slot)
    return size if rules.forgets_by_time else min(size, int(rules.window) + 1)


@inner_kernel
def append(arrays: ShardArrays, slot: int, z: Floats) -> None:
    stats, meta = arrays.statistics[slot], arrays.metadata[slot]
    rows.copy(z, arrays.windows[index_of(arrays.metadata[slot], stats.end)])
    meta.changed_from = min(meta.changed_from, stats.end)
    stats.end += 1


@inner_kernel
def discard(arrays: ShardArrays, rules: Rules, slot: int) -> None:
    """Let go of the oldest rows that have left, unless a jump that may be taken back did that."""
    stats, is_kept, origin = arrays.statistics[slot], False, math.inf
    if rules.forgets_by_time:
        clock = arrays.clocks[slot, 0]
        age = stats.own.time - clock.since if rules.window_by_time else clock.lead
        is_kept = clock.rival_is == clocks.BEHIND and age < rules.window
        if clocks.knows_origin(clock, stats.own):
            is_kept, origin = True, clock.origin if rules.window_by_time else math.inf
    while stats.first < stats.end:
        z = arrays.windows[index_of(arrays.metadata[slot], stats.first)]
        is_full = stats.end - stats.first == arrays.metadata[slot].capacity
        totals = arrays.clocks[slot, 0].rival if is_kept and not is_full else stats.own
        may_return = origin - z[rows.TIME] < rules.window and not is_full
        if z[rows.KIND] != rows.INCOMPLETE and (may_return or not has_left(rules, z, totals)):
            return
        stats.first += 1


@inner_kernel
def enqueue(arrays: ShardArrays, rules: Rules, slot: int, number: int) -> None:
    meta = arrays.metadata[slot]
    place = _place(rules, arrays.windows[index_of(meta, number)])
    heap, at = arrays.queues[meta.start :], meta.queued
    meta.queued += 1
    while at and heap[(at - 1) >> 1, 0] > place:
        parent = (at - 1) >> 1
        heap[at, 0], heap[at, 1], at = heap[parent, 0], heap[parent, 1], parent
    heap[at, 0], heap[at, 1] = place, number


@inner_kernel
def take_leaver(arrays: ShardArrays, rules: Rules, slot: int, model: Record) -> int:
    """The number of the next row of the fit that has now left it, or NO_ROW."""
    stats, meta = arrays.statistics[slot], arrays.metadata[slot]
    if not rules.forgets_by_time:
        if stats.first == stats.end or not has_left(
            rules, arrays.windows[index_of(arrays.metadata[slot], stats.first)], model
        ):
            return NO_ROW
        stats.first += 1
        return int(stats.first - 1)
    heap = arrays.queues[meta.start :]
    if not meta.queued or _age(rules, heap[0, 0], model) < rules.window:
        return NO_ROW
    meta.queued -= 1
    leaver, at, last = int(heap[0, 1]), 0, meta.queued
    while 2 * at + 1 < last:
        child = 2 * at + 1
        child += (child + 1 < last) & _is_before(heap, child + 1, child)
        if _is_before(heap, last, child):
            break
        heap[at, 0], heap[at, 1], at = heap[child, 0], heap[child, 1], child
    heap[at, 0], heap[at, 1] = heap[last, 0], heap[last, 1]
    return leaver


@lean_kernel
def requeue(arrays: ShardArrays, rules: Rules, slot: int, track: Record, model: Record) -> None:
    arrays.metadata[slot].queued = 0
    for number in range(arrays.statistics[slot].first, arrays.statistics[slot].end):
        if is_in(rules, arrays.windows[index_of(arrays.metadata[slot], number)], track, model):
            enqueue(arrays, rules, slot, number)


@inner_kernel
def _is_before(heap: Floats, a: int, b: int) -> bool:
    """Rows of one time leave in order of arrival, so that a restart changes no bit."""
    return bool(
        (heap[a, 0] < heap[b, 0]) | ((heap[a, 0] == heap[b, 0]) & (heap[a, 1] < heap[b, 1]))
    )


@inner_kernel
def _place(rules: Rules, z: Floats) -> float:
    return float(z[rows.TIME] if rules.window_by_time else z[rows.NUMBER])


@inner_kernel
def _age(rules: Rules, place: float, totals: Record) -> float:
    return float((totals.time if rules.window_by_time else totals.learnt) - place)
