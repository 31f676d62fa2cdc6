"""The loop over rows: weigh each, predict it from the earlier rows, and learn it.

The data alone decide when a factor is derived afresh, so batch sizes and restarts change no bit.
"""

import math

from livefit import results as out
from livefit.algebra import factor as factors
from livefit.algebra.simd import prefetch
from livefit.design import rows
from livefit.jit import Floats, Ints, inner_kernel, lean_kernel
from livefit.learn import blocks, clock, huber, panes, prior, view, window
from livefit.learn.predict import DOF, LEVERAGE, add_intervals, predict
from livefit.learn.rules import Rules
from livefit.learn.totals import Workspace, rederive
from livefit.learn.update import enters_fit, rotation_weight, update
from livefit.state import rings
from livefit.state.arrays import ShardArrays

CACHED_SLOTS, ROWS_AHEAD = 256, 3
"""With more slots than the processor's cache holds, a row's is asked for before it is needed."""

_LAGGING = 8
"""One more bit of a verdict: the row is far behind a model that runs on without its shard."""


@lean_kernel
def predict_learn(
    arrays: ShardArrays,
    rules: Rules,
    work: Workspace,
    slots: Ints,
    batch: Floats,
    learn: bool,
    results: Floats,
    diagnostics: Floats,
    start: int,
    is_short: bool,
) -> int:
    """Fill a column of `results` for each row from `start`. One without a target is only predicted.

    Returns the end, or else the row whose window must first be given room or summed by pane. When
    memory `is_short`, a row that finds no room is marked as incomplete, so no learner takes it.
    A row's weight becomes that at which it was learnt. The intervals come with the last column.
    """
    for i in range(start, len(batch)):
        if len(arrays.statistics) > CACHED_SLOTS and i + ROWS_AHEAD < len(batch):
            _prefetch(arrays, slots[i + ROWS_AHEAD])
        z, slot, result = batch[i], slots[i], results[:, i]
        stats = arrays.statistics[slot]
        leader = arrays.metadata[slot].leader
        model = arrays.statistics[leader].whole
        if arrays.statistics[leader].prior_stamp != work.prior.figures[prior.STAMP]:
            rederive(arrays, rules, slot, work)
        is_learnt, is_stale = learn and rows.is_learnable(z), False
        if is_learnt and window.has_window(rules):
            if model.n > panes.EXACT_ROWS and panes.can_sum(arrays, rules, slot):
                return i
            if not window.has_room(arrays, rules, slot):
                first = stats.first
                if not _find_room(arrays, rules, slot, z, is_short):
                    return i
                is_stale = stats.first != first
                is_learnt = z[rows.KIND] != rows.INCOMPLETE
        share, outlier = 1.0, 0
        if is_learnt and rules.is_robust:
            share, outlier = huber.weigh(arrays, rules, slot, z, result, work)
            is_learnt = share > 0
            if outlier & out.STARTED_AGAIN or (is_stale and not is_learnt):
                rederive(arrays, rules, slot, work)
        for field in range(out.SIZE):
            result[field] = math.nan if field < out.N else 0.0
        result[out.ACTUAL], result[out.N] = rows.target_of(z), model.n
        result[out.NUMBER], result[out.OUTLIER] = model.learnt + 1, outlier
        if z[rows.KIND] == rows.INCOMPLETE:
            result[out.STATUS], result[out.LEARNING] = out.MISSING_FEATURE, out.LACKS_FEATURE
            continue
        tracks, aged, before = clock.OWN, 0.0, (stats.own.learnt, stats.wild, stats.late)
        if is_learnt and rules.forgets_by_time:
            tracks = _judge(arrays, rules, slot, z)
            if is_stale or tracks & clock.SWAPPED:
                rederive(arrays, rules, slot, work)
                result[out.N] = model.n
        if is_learnt:
            totals = arrays.clocks[slot, 0].rival if tracks == clock.RIVAL else stats.own
            z[rows.NUMBER] = totals.learnt + 1
            if tracks & clock.OWN and enters_fit(arrays, rules, slot, z):
                aged = rotation_weight(rules, model, z)
        total_weight = arrays.statistics[leader].usual_weight * model.mass
        factors.distances(arrays.factors[leader], z, rules.width, total_weight, diagnostics[i])
        weight = z[rows.WEIGHT] * share
        is_sound, leverage, dof = predict(arrays, rules, slot, z, aged * weight, result, work)
        z[rows.WEIGHT], diagnostics[i, LEVERAGE], diagnostics[i, DOF] = weight, leverage, dof
        if not is_learnt:
            reason = out.NO_TARGET if weight else out.ZERO_WEIGHT
            result[out.LEARNING] = reason if share else out.IS_OUTLIER
            continue
        if not update(arrays, rules, slot, z, tracks, aged, is_sound, work):
            rederive(arrays, rules, slot, work)
        result[out.LEARNT] = stats.own.learnt - before[0]
        if rules.forgets_by_time:
            _explain(arrays, rules, slot, z, tracks, result)
            result[out.WILD], result[out.LATE] = stats.wild - before[1], stats.late - before[2]
        if result[out.DEVIATION] == 1 and not (result[out.LEARNING] or window.has_window(rules)):
            error = result[out.ACTUAL] - result[out.PREDICTION]
            blocks.add(arrays, rules, slot, model, z, error / math.sqrt(1 + leverage))
    if len(batch) == results.shape[1]:
        add_intervals(rules.series, results)
    return len(batch)


@lean_kernel
def _find_room(arrays: ShardArrays, rules: Rules, slot: int, z: Floats, is_short: bool) -> bool:
    """False if the caller must see to it. A full window still takes a row that pushes one out."""
    if rings.grow(arrays, slot, window.wanted_size(arrays, rules, slot)):
        return True
    if not is_short or panes.can_sum(arrays, rules, slot):
        return False
    stats = arrays.statistics[slot]
    oldest = arrays.windows[rings.index_of(arrays.metadata[slot], stats.first)]
    age = stats.own.learnt + 1 - oldest[rows.NUMBER]
    if (z[rows.TIME] - oldest[rows.TIME] if rules.window_by_time else age) < rules.window:
        z[rows.KIND] = rows.INCOMPLETE
    elif abs(z[rows.TIME] - stats.own.time) > rules.jump_s:  # it may not move the clock
        stats.first += 1
    return True


@inner_kernel
def _judge(arrays: ShardArrays, rules: Rules, slot: int, z: Floats) -> int:
    """The shard's verdict on a row. It is SWAPPED too if the row overrules another shard."""
    meta, own = arrays.metadata[slot], arrays.statistics[slot].own
    model = arrays.statistics[meta.leader].whole
    tracks = clock.judge(arrays, rules, slot, z, model)
    if meta.next != slot and tracks & (clock.OWN | clock.SWAPPED) == clock.OWN and model.learnt:
        time = max(own.time, z[rows.TIME]) if own.learnt else z[rows.TIME]
        if model.time - time > rules.jump_s:
            tracks |= _LAGGING * view.vote(rules, arrays.clocks[slot, 0], time, model.time)
            tracks |= clock.SWAPPED * view.choose(arrays, rules, slot)
    return tracks


@inner_kernel
def _explain(
    arrays: ShardArrays, rules: Rules, slot: int, z: Floats, tracks: int, result: Floats
) -> None:
    """Say what a row's time has meant for it. Its shard may have it, though its model does not."""
    meta, stats = arrays.metadata[slot], arrays.statistics[slot]
    behind = arrays.statistics[meta.leader].whole.time - z[rows.TIME]
    is_unconfirmed = clock.is_unconfirmed(arrays.clocks[slot, 0])
    if not tracks & clock.OWN:
        result[out.LEARNING] = out.WILD_TIME if z[rows.TIME] > stats.own.time else out.TOO_OLD
    elif meta.shown != view.OWN_TRACK and behind < 0 and not is_unconfirmed:
        result[out.LEARNING], result[out.LEARNT] = out.WILD_TIME, result[out.LEARNT] - 1
        stats.wild += 1
    elif tracks & _LAGGING and behind >= rules.too_old_s:
        result[out.LEARNING], result[out.LEARNT] = out.TOO_OLD, result[out.LEARNT] - 1
        stats.late += 1
    elif is_unconfirmed or behind >= rules.too_old_s:
        result[out.LEARNING] = out.PROVISIONAL


@inner_kernel
def _prefetch(arrays: ShardArrays, slot: int) -> None:
    prefetch(arrays.metadata[slot : slot + 1])
    prefetch(arrays.statistics[slot : slot + 1])
    prefetch(arrays.factors[slot])
    prefetch(arrays.sums[slot])
    prefetch(arrays.blocks[slot])
