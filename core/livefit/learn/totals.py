"""A model as the sum of its shards, and the factor derived from that."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from livefit.algebra import factor as factors
from livefit.algebra.simd import LANES
from livefit.algebra.solve import Solution, solve
from livefit.algebra.sums import add_row, merge, position, triangle_size
from livefit.design import rows
from livefit.jit import Floats, inner_kernel, lean_kernel
from livefit.learn import decay, prior, view, window
from livefit.learn.prior import Prior
from livefit.learn.rules import Rules
from livefit.state.arrays import WEIGHT_TOTALS, Record, ShardArrays
from livefit.state.rings import index_of

FADED_LEVEL = 1e-18
"""A level with a smaller share of the weight cannot be the reference: the rest add up to 1."""
WINDOWS_PER_DERIVATION = 4
_NEGLIGIBLE_DECAY = 1e-40


class Workspace(NamedTuple):
    """Scratch arrays, since the kernels allocate nothing."""

    total: Floats
    products: Floats
    rest: Floats
    solution: Solution
    prior: Prior

    @classmethod
    def of(cls, width: int) -> Self:
        size, rest = triangle_size(width), np.zeros(factors.padded(width))
        total, products = np.zeros((2, size)), np.zeros((2, size + LANES))
        return cls(total, products, rest, Solution.of(width), Prior.of(size))


@lean_kernel
def add_up(arrays: ShardArrays, rules: Rules, slot: int, work: Workspace, whole: Record) -> None:
    """Write a model's sums to `work.total`, and their weight totals to `whole`."""
    first = slot = arrays.metadata[slot].leader
    whole.learnt = whole.n = whole.mass = whole.mass2 = whole.time = 0.0
    while True:
        track = view.shown_totals(arrays, slot)
        if track.learnt and arrays.metadata[slot].shown != view.NOTHING:
            whole.time = max(whole.time, track.time) if whole.learnt else track.time
            whole.learnt += track.learnt
        slot = arrays.metadata[slot].next
        if slot == first:
            break
    whole.landmark = decay.landmark_for(rules, decay.latest_clock(rules, whole))

    for at in range(work.total.shape[1]):
        work.total[0, at] = work.total[1, at] = 0.0
    while True:
        add_shard(arrays, rules, slot, work, whole)
        slot = arrays.metadata[slot].next
        if slot == first:
            break


@inner_kernel
def add_shard(arrays: ShardArrays, rules: Rules, slot: int, work: Workspace, whole: Record) -> None:
    """Add to `work.total` what is shown of a shard at the clock and landmark of `whole`."""
    track, shown = view.shown_totals(arrays, slot), arrays.metadata[slot].shown
    if not track.learnt or shown == view.NOTHING:
        return
    if window.has_window(rules):
        _add_window(arrays, rules, slot, work, whole)
    else:
        sums = arrays.sums[slot] if shown == view.OWN_TRACK else arrays.rival_sums[slot]
        scale = decay.weight_at(rules, track.landmark, whole.landmark)
        merge(work.total, sums, scale if scale > _NEGLIGIBLE_DECAY else 0.0)
        whole.n += track.n
        whole.mass += scale * track.mass
        whole.mass2 += scale * scale * track.mass2


@inner_kernel
def _add_window(
    arrays: ShardArrays, rules: Rules, slot: int, work: Workspace, whole: Record
) -> None:
    stats, track = arrays.statistics[slot], view.shown_totals(arrays, slot)
    for number in range(stats.first, stats.end):
        z = arrays.windows[index_of(arrays.metadata[slot], number)]
        if window.is_in(rules, z, track, whole):
            weight = decay.weight_at(rules, decay.clock_of(rules, z), whole.landmark)
            decay.count_in(whole, z, weight, 1)
            if weight > _NEGLIGIBLE_DECAY:
                add_row(work.total, z, rules.width, weight * z[rows.WEIGHT], work.products)


@lean_kernel
def refit(rules: Rules, sums: Floats, whole: Record, solution: Solution) -> float:
    """Solve without the reference levels. Returns the ridge penalty, on the scale of the sums."""
    width, (witness, reduced) = rules.width, rules.coding
    for j in range(width):
        solution.excluded[j] = j == 0 and not rules.intercept
    for category in range(len(witness)):
        total, reference = 0.0, width
        for j in range(width):
            total += sums[0, position(j, j, width)] if witness[category, j] >= 0 else 0.0
        for j in range(width):
            if witness[category, j] >= 0 and sums[0, position(j, j, width)] > FADED_LEVEL * total:
                reference = min(reference, witness[category, j])
        for j in range(width):
            solution.excluded[j] |= reduced[category, j] == reference
    penalty = rules.ridge * decay.latest_weight(rules, whole)
    solve(sums, whole.n, penalty, solution)
    return penalty


@lean_kernel
def rederive(arrays: ShardArrays, rules: Rules, slot: int, work: Workspace) -> None:
    leader = arrays.metadata[slot].leader
    stats = arrays.statistics[leader]
    view.choose(arrays, rules, leader)
    add_up(arrays, rules, leader, work, stats.whole)
    slot = leader
    while window.has_window(rules) and rules.forgets_by_time:
        arrays.metadata[slot].queued = 0
        if arrays.metadata[slot].shown != view.NOTHING:
            window.requeue(arrays, rules, slot, view.shown_totals(arrays, slot), stats.whole)
        slot = arrays.metadata[slot].next
        if slot == leader:
            break
    added = prior.add_to(rules, work.prior, work.total, stats.whole)
    refit(rules, work.total, stats.whole, work.solution)
    factors.derive(work.solution, arrays.factors[leader])
    stats.usual_weight = work.total[0, 0] / (stats.whole.mass + added)
    stats.prior_stamp = work.prior.figures[prior.STAMP]
    stats.countdown = stats.whole.n * (WINDOWS_PER_DERIVATION if window.has_window(rules) else 1)


def totals(
    arrays: ShardArrays, rules: Rules, slots: Sequence[int], work: Workspace
) -> tuple[Floats, np.ndarray]:
    """The sums of these slots' whole models, and their weight totals."""
    sums, weights = np.empty((len(slots), *work.total.shape)), np.zeros(len(slots), WEIGHT_TOTALS)
    for i, slot in enumerate(slots):
        add_up(arrays, rules, slot, work, weights[i])
        sums[i] = work.total
    return sums, weights
