"""Telling one wild timestamp from a real pause.

A row far ahead of its model is predicted, then held back. The next labelled row decides: if its
time is nearer to the held row's than to the model's, the pause was real and the held row is learnt.
"""

import math

from livefit.jit import inner_kernel
from livefit.learning.rules import Rules
from livefit.learning.shards import Record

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
def confirms(time: float, held_time: float, model: Record) -> bool:
    return bool(abs(time - held_time) < abs(time - model.time))
