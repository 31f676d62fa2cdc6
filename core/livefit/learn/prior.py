"""What a key's fit leans on under `--pool`: the sums of all keys, scaled down to a few rows."""

import math
from typing import NamedTuple, Self

import numpy as np

from livefit.algebra.sums import merge
from livefit.jit import Floats, inner_kernel
from livefit.learn import decay
from livefit.learn.rules import Rules
from livefit.state.arrays import Record

ROWS, POOL_ROWS, STAMP = range(3)


class Prior(NamedTuple):
    """All zeros without a pool."""

    sums: Floats
    figures: Floats  # the rows that the sums are worth, those behind them, and what tells two apart

    @classmethod
    def of(cls, size: int) -> Self:
        return cls(np.zeros((2, size)), np.zeros(3))


@inner_kernel
def add_to(rules: Rules, prior: Prior, sums: Floats, whole: Record) -> float:
    """It does not decay, so it weighs as the latest row does. Returns the mass added."""
    if not prior.figures[ROWS]:
        return 0.0
    weight = decay.latest_weight(rules, whole)
    merge(sums, prior.sums, weight)
    return float(weight * prior.figures[ROWS])


@inner_kernel
def counted_rows(prior: Prior) -> float:
    """Towards `--min-rows`."""
    return float(math.ceil(prior.figures[ROWS]))


@inner_kernel
def masses(rules: Rules, prior: Prior, whole: Record, rank: int) -> tuple[float, float]:
    """A model's `mass` and `mass2` for judging its noise.

    The pool's residuals hold the keys' differences, which the leverage counts too. With rows + rank
    degrees of freedom, a new key's variance s²(rows + rank) / dof comes to the pool's s².
    """
    if not prior.figures[ROWS]:
        return whole.mass, whole.mass2
    weight = decay.latest_weight(rules, whole)
    rows = min(prior.figures[ROWS] + 2 * rank, prior.figures[POOL_ROWS])
    return whole.mass + weight * rows, whole.mass2 + weight * weight * rows
