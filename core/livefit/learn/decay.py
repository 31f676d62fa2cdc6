"""Decay, by letting new rows weigh more rather than making old ones weigh less.

A row weighs 2^((its clock - landmark) / half-life), where the clock is its time or its number. So
the sums need no scaling at each row, and a row out of order gets its right weight for free. The
landmark moves on every few half-lives, and only then are the sums scaled down.
"""

import math

import numpy as np

from livefit.design import rows
from livefit.jit import Floats, inner_kernel
from livefit.learn.rules import Rules
from livefit.state.arrays import Record

LANDMARK_HALF_LIVES = 4


@inner_kernel
def clock_of(rules: Rules, z: Floats) -> float:
    return float(z[rows.TIME] if rules.decays_by_time else z[rows.NUMBER])


@inner_kernel
def latest_clock(rules: Rules, weights: Record) -> float:
    return float(weights.time if rules.decays_by_time else weights.learnt)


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
def latest_weight(rules: Rules, weights: Record) -> float:
    return weight_at(rules, latest_clock(rules, weights), weights.landmark)


@inner_kernel
def count_in(weights: Record, z: Floats, decay: float, sign: int) -> None:
    """Add a row of this decay weight, or take it out."""
    n = mass = mass2 = 1.0 if z[rows.KIND] < rows.PANE_COUNTS else 0.0
    if z[rows.KIND] == rows.PANE_COUNTS:
        n, mass, mass2 = z[0, 0], z[1, 0], rows.target_of(z)
    weights.n += sign * n
    weights.mass += sign * decay * mass
    weights.mass2 += sign * decay * decay * mass2


@inner_kernel
def note_learnt(weights: Record, z: Floats) -> None:
    weights.time = max(weights.time, z[rows.TIME]) if weights.learnt else z[rows.TIME]
    weights.learnt += 1


@inner_kernel
def effective_rows(weights: Record) -> float:
    """Kish's effective sample size: the rows of equal weight that would tell as much."""
    return kish(weights.mass, weights.mass2)


@inner_kernel
def kish(mass: float, mass2: float) -> float:
    return mass * (mass / mass2) if mass2 > 0 else 0.0
