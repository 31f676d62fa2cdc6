"""Decay, by letting new rows weigh more rather than making old ones weigh less.

A row weighs 2^((its clock - landmark) / half-life), where the clock is its time or its number. So
the sums need no scaling at each row, and a row out of order gets its right weight for free. The
landmark moves on every few half-lives, and only then are the sums scaled down.
"""

import math

import numpy as np

from livefit.jit import Floats, inner_kernel
from livefit.learning.rules import Rules
from livefit.learning.shards import Record
from livefit.terms import rows

LANDMARK_HALF_LIVES = 4


@inner_kernel
def clock_of(rules: Rules, z: Floats) -> float:
    return float(z[rows.TIME] if rules.decays_by_time else z[rows.NUMBER])


@inner_kernel
def latest_clock(rules: Rules, extent: Record) -> float:
    return float(extent.time if rules.decays_by_time else extent.learnt)


@inner_kernel
def landmark_for(rules: Rules, clock: float) -> float:
    """On a fixed grid, so that the shards of a model share their landmarks."""
    if math.isinf(rules.half_life):
        return 0.0
    step = LANDMARK_HALF_LIVES * rules.half_life
    return float(np.floor(clock / step)) * step


@inner_kernel
def weight_at(rules: Rules, clock: float, landmark: float) -> float:
    if math.isinf(rules.half_life):
        return 1.0
    return float(np.exp2((clock - landmark) / rules.half_life))


@inner_kernel
def count_in(extent: Record, decay: float, sign: int) -> None:
    """Add a row of this decay weight, or take it out."""
    extent.n += sign
    extent.mass += sign * decay
    extent.mass2 += sign * decay * decay


@inner_kernel
def note_learnt(extent: Record, z: Floats) -> None:
    extent.time = max(extent.time, z[rows.TIME]) if extent.learnt else z[rows.TIME]
    extent.learnt += 1


@inner_kernel
def effective_rows(extent: Record) -> float:
    """Kish's effective sample size: the rows of equal weight that would tell as much."""
    return float(extent.mass * (extent.mass / extent.mass2)) if extent.mass2 > 0 else 0.0
