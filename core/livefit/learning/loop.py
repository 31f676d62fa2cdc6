"""The loop over rows: predict from the earlier rows, score the prediction, then learn.

The data alone decide when a factor is derived afresh, so batch sizes and restarts change no bit.
"""

import math

from livefit.algebra import factor as factors
from livefit.algebra.lanes import prefetch
from livefit.algebra.student import quantile
from livefit.algebra.sums import add_row, shrink
from livefit.jit import Floats, Ints, inner_kernel, lean_kernel
from livefit.learning import decay, jumps, window
from livefit.learning.rules import Rules
from livefit.learning.shards import Shards
from livefit.learning.totals import Workspace, rederive
from livefit.reports import predictions as out
from livefit.terms import rows

CACHED_SLOTS, ROWS_AHEAD = 4_096, 3
"""With more slots than the processor's cache holds, a row's is asked for before it is needed."""


@lean_kernel
def predict_learn(
    shards: Shards,
    rules: Rules,
    work: Workspace,
    slots: Ints,
    batch: Floats,
    learn: bool,
    results: Floats,
) -> None:
    """Fill a column of `results` for each row.

    A row without a target is only predicted.
    """
    for i in range(len(batch)):
        if len(shards.books) > CACHED_SLOTS and i + ROWS_AHEAD < len(batch):
            _prefetch(shards, slots[i + ROWS_AHEAD])
        z, slot, result = batch[i], slots[i], results[:, i]
        book, leader = shards.books[slot], shards.books[shards.desks[slot].leader]
        for field in range(out.SIZE):
            result[field] = math.nan if field < out.N else 0.0
        result[out.ACTUAL], result[out.N] = rows.target_of(z), leader.whole.n
        if z[rows.KIND] == rows.INCOMPLETE:
            result[out.STATUS] = out.MISSING_FEATURE
            continue
        labelled = learn and rows.is_learnable(z)

        # Most rows are rotated into the factor by the sweep that predicts them.
        z[rows.NUMBER] = book.own.learnt + 1
        clock, aged = decay.clock_of(rules, z), 0.0
        if (
            labelled
            and leader.whole.learnt
            and not book.holding
            and jumps.judge(rules, book, leader.whole, z[rows.TIME]) == jumps.ON_TIME
            and decay.landmark_for(rules, clock) <= leader.whole.landmark
            # A penalty does not decay with the rows, which no rotation can express.
            and (rules.ridge == 0 or math.isinf(rules.half_life))
        ):
            aged = decay.weight_at(rules, clock, leader.whole.landmark)
        followed = _predict(shards, rules, slot, z, aged * z[rows.WEIGHT], result, work)
        if not labelled:
            continue

        shards.desks[slot].changed = shards.desks[slot].unpublished = True
        before = book.own.learnt
        held, wild, late = shards.held[slot], book.wild, book.late
        confirmed = book.holding and jumps.settle(book, leader.whole, held, z)
        for turn in range(0 if confirmed else 1, 2):
            if turn and not aged and not jumps.admit(rules, book, leader.whole, held, z):
                break
            _remember(shards, rules, slot, z if turn else held, work)
            if not (aged and followed and _follow(shards, rules, slot, z, aged, work)):
                rederive(shards, rules, slot, work)
        result[out.WILD], result[out.LATE] = book.wild - wild, book.late - late
        result[out.LEARNT] = book.own.learnt - before
    _add_intervals(rules.series, results)


@inner_kernel
def _prefetch(shards: Shards, slot: int) -> None:
    prefetch(shards.desks[slot : slot + 1])
    prefetch(shards.books[slot : slot + 1])
    prefetch(shards.factors[slot])
    prefetch(shards.sums[slot])


@inner_kernel
def _add_intervals(series: Floats, results: Floats) -> None:
    """Apart from the main loop, in which this long chain would hold up the next row.

    So far LOWER has the degrees of freedom, and UPPER the variance of the prediction's error.
    """
    for i in range(results.shape[1]):
        prediction, deviation = results[out.PREDICTION, i], math.sqrt(results[out.UPPER, i])
        deviation = deviation if deviation < math.inf else math.nan
        margin = quantile(series, results[out.LOWER, i]) * deviation
        results[out.LOWER, i], results[out.UPPER, i] = prediction - margin, prediction + margin
        results[out.DEVIATION, i] *= deviation
        results[out.Z_SCORE, i] = (results[out.ACTUAL, i] - prediction) / results[out.DEVIATION, i]


@inner_kernel
def _predict(
    shards: Shards,
    rules: Rules,
    slot: int,
    z: Floats,
    weight: float,
    result: Floats,
    work: Workspace,
) -> bool:
    """Also rotates the row in, at this weight. Says whether the factor followed it well."""
    first = shards.desks[slot].leader
    leader, factor = shards.books[first], shards.factors[first]
    model = leader.whole
    residual_sum, has_errors = factors.residual_sum(factor, rules.width)
    prediction, leverage, rank, determined = factors.sweep(
        factor, z, rules.width, weight, leader.usual_weight, work.rest
    )
    has_rows = model.n >= rules.min_rows
    is_ok = has_rows and determined and z[rows.KIND] == rows.COMPLETE
    result[out.STATUS] = out.OK if is_ok else out.UNDETERMINED
    if has_rows:
        result[out.PREDICTION] = prediction

    dof = decay.effective_rows(model) - rank
    if is_ok and dof >= 1:
        # As if the decay weights were scaled to add up to the effective number of rows.
        noise = model.mass / (model.mass2 * z[rows.WEIGHT])
        result[out.LOWER], result[out.UPPER] = dof, residual_sum / dof * (noise + leverage)
        result[out.DEVIATION] = 1.0 if has_errors else math.nan
    return determined and weight * leverage < factors.MAX_CANCELLATION


@inner_kernel
def _remember(shards: Shards, rules: Rules, slot: int, z: Floats, work: Workspace) -> None:
    """Add a row to its shard."""
    book = shards.books[slot]
    own = book.own
    if own.learnt and z[rows.TIME] > own.time:
        book.gap = z[rows.TIME] - own.time
    decay.note_learnt(own, z)
    z[rows.NUMBER] = own.learnt
    if window.has_window(rules):
        window.insert(shards, rules, slot, z)
        return
    clock = decay.clock_of(rules, z)
    landmark = decay.landmark_for(rules, clock)
    if landmark > own.landmark or own.learnt == 1:
        scale = decay.weight_at(rules, own.landmark, landmark) if own.learnt > 1 else 0.0
        shrink(shards.sums[slot], rules.width, scale)
        own.landmark, own.mass, own.mass2 = landmark, own.mass * scale, own.mass2 * scale * scale
    aged = decay.weight_at(rules, clock, own.landmark)
    decay.count_in(own, aged, 1)
    add_row(shards.sums[slot], z, rules.width, aged * z[rows.WEIGHT], work.products)


@inner_kernel
def _follow(
    shards: Shards, rules: Rules, slot: int, z: Floats, aged: float, work: Workspace
) -> bool:
    """Count a row that was rotated in, and rotate out those that it pushed from the window.

    Says whether the factor is still sound.
    """
    first = slot = shards.desks[slot].leader
    leader, model = shards.books[first], shards.books[first].whole
    decay.note_learnt(model, z)
    decay.count_in(model, aged, 1)
    leader.countdown -= 1
    while window.has_window(rules):
        book = shards.books[slot]
        while book.first < book.end:
            z = shards.windows[window.index_of(shards.desks[slot], book.first)]
            if not window.has_left(rules, z, model):
                break
            book.first += 1
            aged = decay.weight_at(rules, decay.clock_of(rules, z), model.landmark)
            decay.count_in(model, aged, -1)
            if not factors.unlearn(
                shards.factors[first], z, rules.width, aged * z[rows.WEIGHT], work.rest
            ):
                return False
        slot = shards.desks[slot].next
        if slot == first:
            break
    return bool(leader.countdown > 0)
