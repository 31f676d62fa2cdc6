"""Which track of each shard is shown in its model, when the shards' clocks disagree.

The model's clock is the latest of its shards', unless the others have overruled that one: they
have had as many rows at an earlier time as it has had since it jumped. A shard is then shown as it
was before the jump, if that is still kept. A hidden shard is not shown at all, because it has
learnt rows that come after those now being predicted.
"""

import math

from livefit.jit import inner_kernel, lean_kernel
from livefit.learn.clock import BEHIND, NO_RIVAL, is_fragile, is_present, is_punctual
from livefit.learn.rules import Rules
from livefit.state.arrays import Record, ShardArrays

OWN_TRACK, RIVAL_TRACK, NOTHING = range(3)


@inner_kernel
def shown_totals(arrays: ShardArrays, slot: int) -> Record:
    if arrays.metadata[slot].shown == RIVAL_TRACK:
        return arrays.clocks[slot, 0].rival
    return arrays.statistics[slot].own


@inner_kernel
def vote(rules: Rules, clock: Record, own_time: float, model_time: float) -> bool:
    """Count a row that is far behind its model. Says whether the model runs on ahead regardless."""
    was_behind = clock.against > 0 and clock.against_time - own_time > rules.jump_s
    has_run_on = model_time > clock.against_time
    if has_run_on or clock.against_time - model_time > rules.jump_s:
        clock.against, clock.against_time = 0, model_time
    clock.against += 1
    return bool(was_behind and has_run_on)


@lean_kernel
def choose(arrays: ShardArrays, rules: Rules, slot: int) -> bool:
    """Set what is shown of each shard of a model. Says whether that has changed."""
    is_shared, first, has_changed = arrays.metadata[slot].next != slot, slot, False
    time = _latest(arrays, rules, slot) if is_shared and rules.forgets_by_time else math.inf
    while True:
        meta, own, shown = arrays.metadata[slot], arrays.statistics[slot].own, OWN_TRACK
        if is_shared and meta.hidden:
            shown = NOTHING
        elif own.learnt and own.time - time > rules.jump_s:
            shown = RIVAL_TRACK if _suits(rules, arrays.clocks[slot, 0], time) else NOTHING
        elif time < math.inf and time - own.time > rules.jump_s:
            clock = arrays.clocks[slot, 0]
            shown = (
                RIVAL_TRACK if clock.rival.time > own.time and _suits(rules, clock, time) else shown
            )
        has_changed |= shown != meta.shown
        meta.shown, slot = shown, meta.next
        if slot == first:
            return bool(has_changed)


@inner_kernel
def _suits(rules: Rules, clock: Record, time: float) -> bool:
    is_near = -rules.too_old_s < clock.rival.time - time <= rules.jump_s
    return bool(clock.rival_is != NO_RIVAL and is_near)


@inner_kernel
def _latest(arrays: ShardArrays, rules: Rules, first: int) -> float:
    slot, time = first, -math.inf
    while True:
        own, meta = arrays.statistics[slot].own, arrays.metadata[slot]
        if own.learnt and not meta.hidden and own.time > time:
            time = time if _is_overruled(arrays, rules, slot) else own.time
        slot = meta.next
        if slot == first:
            return time


@inner_kernel
def _is_overruled(arrays: ShardArrays, rules: Rules, first: int) -> bool:
    """One punctual row is enough against a time that had not yet come when its row was sent."""
    own, clock, votes = arrays.statistics[first].own, arrays.clocks[first, 0], 0.0
    slot = arrays.metadata[first].next
    while slot != first:
        other, meta = arrays.clocks[slot, 0], arrays.metadata[slot]
        is_behind = own.time - arrays.statistics[slot].own.time > rules.jump_s
        if is_behind and other.against and not meta.hidden:
            if clock.skew > rules.jump_s and is_punctual(other.skew):
                return True
            if 0 <= other.against_time - own.time <= rules.jump_s:
                if is_fragile(rules, clock, own.time - arrays.statistics[slot].own.time):
                    return True
                votes += other.against * (is_punctual(other.skew) or not is_present(clock))
        slot = meta.next
    return bool(votes >= max(clock.lead if clock.rival_is == BEHIND else own.learnt, 1))
