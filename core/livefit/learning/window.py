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
    windows, time = shards.windows, z[rows.TIME]
    place, step, last = book.end, -1, book.first
    # Making room from the nearer end keeps a newest-first file as quick as an oldest-first one.
    if rules.window_by_time and book.first < book.end:
        if time < windows[index_of(desk, (book.first + book.end) >> 1)][rows.TIME]:
            place, step, last = book.first - 1, 1, book.end - 1
        while place != last:
            other = windows[index_of(desk, place + step)]
            if (other[rows.TIME] <= time) == (step < 0):
                break
            rows.copy(other, windows[index_of(desk, place)])
            place += step
    rows.copy(z, windows[index_of(desk, place)])
    if step < 0:
        book.end += 1
    else:
        place = book.first = book.first - 1
    desk.changed_from = min(desk.changed_from, place)


@inner_kernel
def has_left(rules: Rules, z: Floats, model: Record) -> bool:
    age = model.time - z[rows.TIME] if rules.window_by_time else model.learnt - z[rows.NUMBER]
    return bool(age >= rules.window)
