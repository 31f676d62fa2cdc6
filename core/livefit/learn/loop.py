"""The loop over rows: weigh each, predict it from the earlier rows, and learn it.

The data alone decide when a factor is derived afresh, so batch sizes and restarts change no bit.
"""

import math

from livefit import results as out
from livefit.algebra.simd import prefetch
from livefit.design import rows
from livefit.jit import Floats, Ints, inner_kernel, lean_kernel
from livefit.learn import decay, jumps, window
from livefit.learn.predict import add_intervals, predict
from livefit.learn.rules import Rules
from livefit.learn.totals import Workspace
from livefit.learn.update import update
from livefit.state.arrays import Record, ShardArrays

CACHED_SLOTS, ROWS_AHEAD = 4_096, 3
"""With more slots than the processor's cache holds, a row's is asked for before it is needed."""


@lean_kernel
def predict_learn(
    arrays: ShardArrays,
    rules: Rules,
    work: Workspace,
    slots: Ints,
    batch: Floats,
    learn: bool,
    results: Floats,
) -> None:
    """Fill a column of `results` for each row. A row without a target is only predicted.

    A row for which its window has no room is marked as incomplete, so that no learner takes it.
    """
    for i in range(len(batch)):
        if len(arrays.statistics) > CACHED_SLOTS and i + ROWS_AHEAD < len(batch):
            _prefetch(arrays, slots[i + ROWS_AHEAD])
        z, slot, result = batch[i], slots[i], results[:, i]
        stats, model = (
            arrays.statistics[slot],
            arrays.statistics[arrays.metadata[slot].leader].whole,
        )
        for field in range(out.SIZE):
            result[field] = math.nan if field < out.N else 0.0
        result[out.ACTUAL], result[out.N] = rows.target_of(z), model.n
        is_learnt = learn and rows.is_learnable(z)
        if is_learnt and window.has_window(rules) and not window.has_room(arrays, rules, slot, z):
            z[rows.KIND] = rows.INCOMPLETE
        if z[rows.KIND] == rows.INCOMPLETE:
            result[out.STATUS] = out.MISSING_FEATURE
            continue
        z[rows.NUMBER] = stats.own.learnt + 1
        aged = _weigh(rules, stats, model, z) if is_learnt else 0.0
        is_sound = predict(arrays, rules, slot, z, aged * z[rows.WEIGHT], result, work)
        if is_learnt:
            update(arrays, rules, slot, z, aged, is_sound, result, work)
    add_intervals(rules.series, results)


@inner_kernel
def _weigh(rules: Rules, stats: Record, model: Record, z: Floats) -> float:
    """The decay weight at which a row can be rotated in, or 0 if the model must be solved again."""
    clock = decay.clock_of(rules, z)
    if (
        model.learnt
        and not stats.holding
        and jumps.classify(rules, stats, model, z[rows.TIME]) == jumps.ON_TIME
        and decay.landmark_for(rules, clock) <= model.landmark
        # A penalty does not decay with the rows, which no rotation can express.
        and (rules.ridge == 0 or math.isinf(rules.half_life))
    ):
        return decay.weight_at(rules, clock, model.landmark)
    return 0.0


@inner_kernel
def _prefetch(arrays: ShardArrays, slot: int) -> None:
    prefetch(arrays.metadata[slot : slot + 1])
    prefetch(arrays.statistics[slot : slot + 1])
    prefetch(arrays.factors[slot])
    prefetch(arrays.sums[slot])
