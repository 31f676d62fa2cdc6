"""A window keeps its rows, in a ring, so that a fit holds no trace of those that have left."""

import math

from livefit.jit import Floats, inner_kernel
from livefit.learning.rules import Rules
from livefit.learning.shards import Record, Shards
from livefit.terms import rows


@inner_kernel
def has_window(rules: Rules) -> bool:
    return not math.isinf(rules.window)


@inner_kernel
def index_of(desk: Record, place: int) -> int:
    """Where a shard's row of this number stands in `Shards.windows`."""
    return int(desk.start + (place & (desk.capacity - 1)))


@inner_kernel
def insert(shards: Shards, rules: Rules, slot: int, z: Floats) -> None:
    """Rows stand in the order in which they will leave."""
    book, desk = shards.books[slot], shards.desks[slot]
    place = book.end
    while rules.window_by_time and place > book.first:
        before = shards.windows[index_of(desk, place - 1)]
        if before[rows.TIME] <= z[rows.TIME]:
            break
        rows.copy(before, shards.windows[index_of(desk, place)])
        place -= 1
    rows.copy(z, shards.windows[index_of(desk, place)])
    book.end += 1
    desk.changed_from = min(desk.changed_from, place)


@inner_kernel
def has_left(rules: Rules, z: Floats, model: Record) -> bool:
    age = model.time - z[rows.TIME] if rules.window_by_time else model.learnt - z[rows.NUMBER]
    return bool(age >= rules.window)
