"""Telling one wild timestamp from a real pause.

A row far ahead of its model is predicted, then held back. The next labelled row decides: if its
time is nearer to the held row's than to the model's, the pause was real and the held row is learnt.
"""

import math

from livefit.jit import Floats, inner_kernel
from livefit.learning.rules import Rules
from livefit.learning.shards import Record
from livefit.terms import rows

ON_TIME, JUMP, TOO_OLD = range(3)

USUAL_GAPS = 3
"""A step no larger than this many of the last step is no jump, however sparse the rows."""


@inner_kernel
def judge(rules: Rules, book: Record, model: Record, time: float) -> int:
    if math.isinf(rules.jump_s) or not model.learnt:
        return ON_TIME
    step = time - model.time
    if step > max(rules.jump_s, USUAL_GAPS * book.gap):
        return JUMP
    # Nothing has vouched for a model's very first row: it may be the wild one.
    if -step > rules.jump_s and model.learnt == book.own.learnt == 1:
        return JUMP
    return TOO_OLD if -step >= rules.too_old_s else ON_TIME


@inner_kernel
def admit(rules: Rules, book: Record, model: Record, held: Floats, z: Floats) -> bool:
    """Whether to learn a row now. If not, it is held or counted as late."""
    verdict = judge(rules, book, model, z[rows.TIME])
    if verdict == JUMP:
        rows.copy(z, held)
        book.holding = True
    book.late += verdict == TOO_OLD
    return verdict == ON_TIME


@inner_kernel
def settle(book: Record, model: Record, held: Floats, z: Floats) -> bool:
    """Whether the next row, z, confirms the held one."""
    confirmed = abs(z[rows.TIME] - held[rows.TIME]) < abs(z[rows.TIME] - model.time)
    first_was_wild = confirmed and model.learnt == 1 and held[rows.TIME] < model.time
    if first_was_wild:
        book.own.learnt, book.own.n, book.first = 0.0, 0.0, book.end
    book.wild += first_was_wild or not confirmed
    book.holding = False
    return bool(confirmed)
