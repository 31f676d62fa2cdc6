"""Adding a row to its shard's sums or window, and keeping the model's factor in step."""

import math

from livefit.algebra import factor as factors
from livefit.algebra.sums import add_row, shrink
from livefit.design import rows
from livefit.jit import Floats, Ints, inner_kernel, lean_kernel
from livefit.learn import decay, view, window
from livefit.learn.clock import OWN, RIVAL
from livefit.learn.rules import Rules
from livefit.learn.totals import Workspace, rederive
from livefit.state.arrays import Record, ShardArrays
from livefit.state.rings import index_of


@inner_kernel
def rotation_weight(rules: Rules, model: Record, z: Floats) -> float:
    """The decay weight at which a row can be rotated in, or 0 if the model must be solved again."""
    clock = decay.clock_of(rules, z)
    if (
        model.learnt
        and not z[rows.TIME] - model.time > rules.jump_s
        and decay.landmark_for(rules, clock) <= model.landmark
        # A penalty or a pool does not decay with the rows, which no rotation can express.
        and (not rules.has_prior or math.isinf(rules.half_life))
    ):
        return decay.weight_at(rules, clock, model.landmark)
    return 0.0


@inner_kernel
def enters_fit(arrays: ShardArrays, rules: Rules, slot: int, z: Floats) -> bool:
    """For a row of its shard's own track."""
    meta = arrays.metadata[slot]
    model = arrays.statistics[meta.leader].whole
    is_too_old = model.learnt and model.time - z[rows.TIME] >= rules.too_old_s
    return bool(meta.shown == view.OWN_TRACK and not is_too_old)


@inner_kernel
def update(
    arrays: ShardArrays,
    rules: Rules,
    slot: int,
    z: Floats,
    tracks: int,
    aged: float,
    is_sound: bool,
    work: Workspace,
) -> bool:
    """Learn a row into these tracks of its shard. False if the factor must be derived again.

    `aged` is the decay weight at which it was rotated into the factor, or 0 if it was not.
    """
    meta, stats = arrays.metadata[slot], arrays.statistics[slot]
    meta.changed = meta.unpublished = True
    if tracks & OWN:
        _add(rules, stats.own, arrays.sums[slot], z, work)
    if tracks & RIVAL:
        _add_apart(rules, arrays.clocks[slot, 0].rival, arrays.rival_sums[slot], z, work)
    if window.has_window(rules) and tracks & (OWN | RIVAL):
        window.append(arrays, slot, z)
    if aged:
        is_stale = not (is_sound and _follow(arrays, rules, slot, stats.end - 1, z, aged, work))
    else:
        is_stale = meta.shown == view.RIVAL_TRACK or view.choose(arrays, rules, slot)
        is_stale |= bool(tracks & OWN) and enters_fit(arrays, rules, slot, z)
    if window.has_window(rules) and (is_stale or rules.forgets_by_time):
        window.discard(arrays, rules, slot)
    return not is_stale


@lean_kernel
def extend(arrays: ShardArrays, rules: Rules, slots: Ints, since: Ints, work: Workspace) -> None:
    """Follow the rows that were loaded into these windows. From -1, the factor has them already."""
    for i in range(len(slots)):
        slot, stats = slots[i], arrays.statistics[slots[i]]
        first = arrays.metadata[slot].leader
        leader, is_sound = arrays.statistics[first], arrays.metadata[slot].shown == view.OWN_TRACK
        if since[i] < 0:
            window.requeue(arrays, rules, slot, stats.own, stats.whole)
            continue
        for number in range(since[i], stats.end):
            z = arrays.windows[index_of(arrays.metadata[slot], number)]
            if is_sound and enters_fit(arrays, rules, slot, z):
                aged = rotation_weight(rules, leader.whole, z)
                weight = aged * z[rows.WEIGHT]
                _, leverage, _, determined = factors.sweep(
                    arrays.factors[first], z, rules.width, weight, leader.usual_weight, work.rest
                )
                is_sound = aged > 0 and determined and weight * leverage < factors.MAX_CANCELLATION
                is_sound = is_sound and _follow(arrays, rules, slot, number, z, aged, work)
        if not is_sound or view.choose(arrays, rules, slot):
            rederive(arrays, rules, slot, work)


@inner_kernel
def _add(rules: Rules, totals: Record, sums: Floats, z: Floats, work: Workspace) -> None:
    decay.note_learnt(totals, z)
    if window.has_window(rules):
        return
    clock = z[rows.TIME] if rules.decays_by_time else totals.learnt
    landmark = decay.landmark_for(rules, clock)
    if landmark > totals.landmark or totals.learnt == 1:
        scale = decay.weight_at(rules, totals.landmark, landmark) if totals.learnt > 1 else 0.0
        shrink(sums, rules.width, scale)
        totals.landmark = landmark
        totals.mass, totals.mass2 = totals.mass * scale, totals.mass2 * scale * scale
    aged = decay.weight_at(rules, clock, totals.landmark)
    decay.count_in(totals, z, aged, 1)
    add_row(sums, z, rules.width, aged * z[rows.WEIGHT], work.products)


@lean_kernel
def _add_apart(rules: Rules, totals: Record, sums: Floats, z: Floats, work: Workspace) -> None:
    """As a call, so that the main loop has only one copy of this."""
    _add(rules, totals, sums, z, work)


@inner_kernel
def _follow(
    arrays: ShardArrays,
    rules: Rules,
    slot: int,
    number: int,
    z: Floats,
    aged: float,
    work: Workspace,
) -> bool:
    """Count a row that was rotated in, and rotate out those that it pushed from the window.

    Says whether the factor is still sound.
    """
    if window.has_window(rules) and rules.forgets_by_time:
        window.enqueue(arrays, rules, slot, number)
    first = slot = arrays.metadata[slot].leader
    leader, model = arrays.statistics[first], arrays.statistics[first].whole
    decay.note_learnt(model, z)
    decay.count_in(model, z, aged, 1)
    leader.countdown -= 1
    while window.has_window(rules):
        while True:
            number = window.take_leaver(arrays, rules, slot, model)
            if number == window.NO_ROW:
                break
            z = arrays.windows[index_of(arrays.metadata[slot], number)]
            aged = decay.weight_at(rules, decay.clock_of(rules, z), model.landmark)
            decay.count_in(model, z, aged, -1)
            if z[rows.KIND] >= rows.PANE_COUNTS or not factors.unlearn(
                arrays.factors[first], z, rules.width, aged * z[rows.WEIGHT], work.rest
            ):
                return False
        slot = arrays.metadata[slot].next
        if slot == first:
            break
    return bool(leader.countdown > 0)
