"""A model as the sum of its shards."""

from typing import NamedTuple

import numpy as np

from livefit import factor as factors
from livefit.jit import Floats, Ints, inner_kernel, kernel
from livefit.solve import Solution, new_solution, solve
from livefit.sums import merge


class Shards(NamedTuple):
    """Every shard of every model, a slot each. The shards of one model form a ring."""

    sums: Floats  # (slots, 2, size)
    factors: Floats  # (slots, factor size): the whole model's, in its leader's slot
    leader: Ints  # the first slot of the same model
    next: Ints  # the next slot in the ring


@inner_kernel
def _total(shards: Shards, slot: int, total: Floats) -> None:
    """Add up the shards of a slot's model."""
    total[:] = 0.0
    slot = leader = shards.leader[slot]
    while True:
        merge(total, shards.sums[slot])
        slot = shards.next[slot]
        if slot == leader:
            return


@kernel
def rederive(shards: Shards, slot: int, intercept: bool, total: Floats, solution: Solution) -> None:
    _total(shards, slot, total)
    solve(total, intercept, solution)
    factors.derive(solution, total[0, 0], intercept, shards.factors[shards.leader[slot]])


@kernel
def rederive_stale(shards: Shards, slots: Ints, width: int, intercept: bool) -> None:
    """Derive these slots' factors, unless one stands for just the rows of a model's only shard."""
    total, solution = np.empty_like(shards.sums[0]), new_solution(width)
    for slot in slots:
        _total(shards, slot, total)
        rows = shards.factors[shards.leader[slot], factors.ROWS]
        if not rows == total[0, 0] == shards.sums[slot, 0, 0]:
            rederive(shards, slot, intercept, total, solution)


@kernel
def totals(shards: Shards, slots: Ints) -> Floats:
    """The sums of these slots' whole models."""
    sums = np.empty((len(slots), 2, shards.sums.shape[2]))
    for i in range(len(slots)):
        _total(shards, slots[i], sums[i])
    return sums


@kernel
def merge_into(shards: Shards, slots: Ints, sums: Floats) -> None:
    for i in range(len(slots)):
        merge(shards.sums[slots[i]], sums[i])
