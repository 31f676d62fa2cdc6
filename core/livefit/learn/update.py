"""Adding a row to its shard's sums or window, and keeping the model's factor in step."""

from livefit import results as out
from livefit.algebra import factor as factors
from livefit.algebra.sums import add_row, shrink
from livefit.design import rows
from livefit.jit import Floats, inner_kernel
from livefit.learn import decay, jumps, window
from livefit.learn.rules import Rules
from livefit.learn.totals import Workspace, rederive
from livefit.state.arrays import ShardArrays


@inner_kernel
def update(
    arrays: ShardArrays,
    rules: Rules,
    slot: int,
    z: Floats,
    aged: float,
    is_sound: bool,
    result: Floats,
    work: Workspace,
) -> None:
    """Learn a row, after any held row that it confirms.

    `aged` is the decay weight at which it was rotated into the factor, or 0 if it was not.
    """
    meta, stats, held = arrays.metadata[slot], arrays.statistics[slot], arrays.held[slot]
    model = arrays.statistics[meta.leader].whole
    meta.changed = meta.unpublished = True
    learnt, wild, late = stats.own.learnt, stats.wild, stats.late
    confirmed = stats.holding and jumps.settle(stats, model, held, z)
    for turn in range(0 if confirmed else 1, 2):
        if turn and not aged and not jumps.admit(rules, stats, model, held, z):
            break
        _remember(arrays, rules, slot, z if turn else held, work)
        if not (aged and is_sound and _follow(arrays, rules, slot, z, aged, work)):
            rederive(arrays, rules, slot, work)
    result[out.WILD], result[out.LATE] = stats.wild - wild, stats.late - late
    result[out.LEARNT] = stats.own.learnt - learnt


@inner_kernel
def _remember(arrays: ShardArrays, rules: Rules, slot: int, z: Floats, work: Workspace) -> None:
    """Add a row to its shard."""
    stats = arrays.statistics[slot]
    own = stats.own
    if own.learnt and z[rows.TIME] > own.time:
        stats.gap = z[rows.TIME] - own.time
    decay.note_learnt(own, z)
    z[rows.NUMBER] = own.learnt
    if window.has_window(rules):
        window.insert(arrays, rules, slot, z)
        return
    clock = decay.clock_of(rules, z)
    landmark = decay.landmark_for(rules, clock)
    if landmark > own.landmark or own.learnt == 1:
        scale = decay.weight_at(rules, own.landmark, landmark) if own.learnt > 1 else 0.0
        shrink(arrays.sums[slot], rules.width, scale)
        own.landmark, own.mass, own.mass2 = landmark, own.mass * scale, own.mass2 * scale * scale
    aged = decay.weight_at(rules, clock, own.landmark)
    decay.count_in(own, aged, 1)
    add_row(arrays.sums[slot], z, rules.width, aged * z[rows.WEIGHT], work.products)


@inner_kernel
def _follow(
    arrays: ShardArrays, rules: Rules, slot: int, z: Floats, aged: float, work: Workspace
) -> bool:
    """Count a row that was rotated in, and rotate out those that it pushed from the window.

    Says whether the factor is still sound.
    """
    first = slot = arrays.metadata[slot].leader
    leader, model = arrays.statistics[first], arrays.statistics[first].whole
    decay.note_learnt(model, z)
    decay.count_in(model, aged, 1)
    leader.countdown -= 1
    while window.has_window(rules):
        stats = arrays.statistics[slot]
        while stats.first < stats.end:
            z = arrays.windows[window.index_of(arrays.metadata[slot], stats.first)]
            if not window.has_left(rules, z, model):
                break
            stats.first += 1
            aged = decay.weight_at(rules, decay.clock_of(rules, z), model.landmark)
            decay.count_in(model, aged, -1)
            if not factors.unlearn(
                arrays.factors[first], z, rules.width, aged * z[rows.WEIGHT], work.rest
            ):
                return False
        slot = arrays.metadata[slot].next
        if slot == first:
            break
    return bool(leader.countdown > 0)
