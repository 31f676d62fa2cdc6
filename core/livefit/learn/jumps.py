"""Telling one wild timestamp from a real pause.

A row far ahead of its model is predicted, then held back. The next labelled row decides: if its
time is nearer to the held row's than to the model's, the pause was real and the held row is learnt.
"""

import math

from livefit.design import rows
from livefit.jit import Floats, inner_kernel
from livefit.learn.rules import Rules
from livefit.state.arrays import Record

ON_TIME, JUMP, TOO_OLD = range(3)

USUAL_GAPS = 3
"""A step no larger than this many of the last step is no jump, however sparse the rows."""


@inner_kernel
def classify(rules: Rules, stats: Record, model: Record, time: float) -> int:
    if math.isinf(rules.jump_s) or not model.learnt:
        return ON_TIME
    step = time - model.time
    if step > max(rules.jump_s, USUAL_GAPS * stats.gap):
        return JUMP
    # Nothing has vouched for a model's very first row: it may be the wild one.
    if -step > rules.jump_s and model.learnt == stats.own.learnt == 1:
        return JUMP
    return TOO_OLD if -step >= rules.too_old_s else ON_TIME


@inner_kernel
def admit(rules: Rules, stats: Record, model: Record, held: Floats, z: Floats) -> bool:
    """Whether to learn a row now. If not, it is held or counted as late."""
    verdict = classify(rules, stats, model, z[rows.TIME])
    if verdict == JUMP:
        rows.copy(z, held)
        stats.holding = True
    stats.late += verdict == TOO_OLD
    return verdict == ON_TIME


@inner_kernel
def settle(stats: Record, model: Record, held: Floats, z: Floats) -> bool:
    """Whether the next row, z, confirms the held one."""
    confirmed = abs(z[rows.TIME] - held[rows.TIME]) < abs(z[rows.TIME] - model.time)
    first_was_wild = confirmed and model.learnt == 1 and held[rows.TIME] < model.time
    if first_was_wild:
        stats.own.learnt, stats.own.n, stats.first = 0.0, 0.0, stats.end
    stats.wild += first_was_wild or not confirmed
    stats.holding = False
    return bool(confirmed)
