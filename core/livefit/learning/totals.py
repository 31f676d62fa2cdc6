"""A model as the sum of its shards, and the factor derived from that."""

from typing import NamedTuple

import numpy as np

from livefit.algebra import factor as factors
from livefit.algebra.solve import Solution, new_solution, solve
from livefit.algebra.sums import add_row, merge, position
from livefit.jit import Floats, Ints, kernel
from livefit.learning import decay, window
from livefit.learning.rules import Rules
from livefit.learning.shards import EXTENT, Record, Shards
from livefit.terms import rows

FADED_LEVEL = 1e-18
"""A level with a smaller share of the weight cannot be the reference: the rest add up to 1."""
WINDOWS_PER_DERIVATION = 4
_NEGLIGIBLE_DECAY = 1e-40


class Workspace(NamedTuple):
    total: Floats
    products: Floats
    rest: Floats
    solution: Solution


@kernel
def new_workspace(width: int) -> Workspace:
    shape = (2, width * (width + 1) // 2)
    return Workspace(np.empty(shape), np.empty(shape), np.empty(width), new_solution(width))


@kernel
def add_up(shards: Shards, rules: Rules, slot: int, work: Workspace, whole: Record) -> None:
    """Write a model's sums to `work.total`, and their extent to `whole`."""
    ring = [shards.desks[slot].leader]
    while shards.desks[ring[-1]].next != ring[0]:
        ring.append(shards.desks[ring[-1]].next)
    whole.learnt = whole.n = whole.mass = whole.mass2 = whole.time = 0.0
    for slot in ring:
        own = shards.books[slot].own
        if own.learnt:
            whole.time = max(whole.time, own.time) if whole.learnt else own.time
            whole.learnt += own.learnt
    whole.landmark = decay.landmark_for(rules, decay.latest_clock(rules, whole))

    work.total[:] = 0.0
    for slot in ring:
        book = shards.books[slot]
        if window.has_window(rules):
            _add_window(shards, rules, slot, work, whole)
        elif book.own.learnt:
            scale = decay.weight_at(rules, book.own.landmark, whole.landmark)
            merge(work.total, shards.sums[slot], scale if scale > _NEGLIGIBLE_DECAY else 0.0)
            whole.n += book.own.n
            whole.mass += scale * book.own.mass
            whole.mass2 += scale * scale * book.own.mass2


@kernel
def _add_window(shards: Shards, rules: Rules, slot: int, work: Workspace, whole: Record) -> None:
    book = shards.books[slot]
    for place in range(book.first, book.end):
        z = shards.windows[window.index_of(shards.desks[slot], place)]
        if window.has_left(rules, z, whole):
            book.first += 1
            continue
        weight = decay.weight_at(rules, decay.clock_of(rules, z), whole.landmark)
        decay.count_in(whole, weight, 1)
        if weight > _NEGLIGIBLE_DECAY:
            add_row(work.total, z, rules.width, weight * z[rows.WEIGHT], work.products)


@kernel
def refit(rules: Rules, sums: Floats, whole: Record, solution: Solution) -> float:
    """Solve without the reference levels. Returns the ridge penalty, on the scale of the sums."""
    width, (witness, reduced) = rules.width, rules.coding
    solution.excluded[:] = False
    solution.excluded[0] = not rules.intercept
    for category in range(len(witness)):
        total, reference = 0.0, width
        for j in range(width):
            total += sums[0, position(j, j, width)] if witness[category, j] >= 0 else 0.0
        for j in range(width):
            if witness[category, j] >= 0 and sums[0, position(j, j, width)] > FADED_LEVEL * total:
                reference = min(reference, witness[category, j])
        for j in range(width):
            solution.excluded[j] |= reduced[category, j] == reference
    penalty = rules.ridge * decay.weight_at(rules, decay.latest_clock(rules, whole), whole.landmark)
    solve(sums, whole.n, penalty, solution)
    return penalty


@kernel
def rederive(shards: Shards, rules: Rules, slot: int, work: Workspace) -> None:
    leader = shards.desks[slot].leader
    book = shards.books[leader]
    add_up(shards, rules, leader, work, book.whole)
    refit(rules, work.total, book.whole, work.solution)
    factors.derive(work.solution, shards.factors[leader])
    book.usual_weight = work.total[0, 0] / book.whole.mass
    book.countdown = book.whole.n * (WINDOWS_PER_DERIVATION if window.has_window(rules) else 1)


@kernel
def rederive_each(shards: Shards, rules: Rules, slots: Ints) -> None:
    work = new_workspace(rules.width)
    for slot in slots:
        rederive(shards, rules, slot, work)


@kernel
def totals(shards: Shards, rules: Rules, slots: Ints) -> tuple[Floats, np.ndarray]:
    """The sums of these slots' whole models, and their extents."""
    work = new_workspace(rules.width)
    sums, extents = np.empty((len(slots), *work.total.shape)), np.zeros(len(slots), EXTENT)
    for i in range(len(slots)):
        add_up(shards, rules, slots[i], work, extents[i])
        rows.copy(work.total, sums[i])
    return sums, extents
