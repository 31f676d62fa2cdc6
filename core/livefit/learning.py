"""The loop over rows: predict from the earlier rows, then learn."""

import math

import numpy as np

from livefit import factor as factors
from livefit.jit import Floats, Ints, inner_kernel, kernel
from livefit.predictions import MISSING_FEATURE, OK, UNDETERMINED
from livefit.shards import Shards, rederive
from livefit.solve import new_solution
from livefit.student import quantile
from livefit.sums import merge, sums_of_row

MAX_ROTATED_LEVERAGE = 1e3
"""Rotating in a row loses digits in proportion to its leverage. Past this, derive afresh."""


@inner_kernel
def _has_every_feature(z: Floats) -> bool:
    total = 0.0
    for j in range(z.shape[1] - 1):
        total += z[0, j]
    return not math.isnan(total)


@kernel
def predict_learn(
    shards: Shards, slots: Ints, rows: Floats, intercept: bool, series: Floats, learn: bool
) -> Floats:
    """Return prediction, lower, upper, n and status as the rows of a (5, len(rows)) array.

    `rows` has shape (count, 2, width). A row whose target is NaN is only predicted.
    """
    width = rows.shape[2]
    results = np.full((5, len(rows)), np.nan)
    rest, scratch, solution = np.empty(width), np.empty_like(shards.sums[0]), new_solution(width)
    for i in range(len(rows)):
        z, slot = rows[i], slots[i]
        factor = shards.factors[shards.leader[slot]]
        n = results[3, i] = factor[factors.ROWS]
        if not _has_every_feature(z):
            results[4, i] = MISSING_FEATURE
            continue

        learnt = learn and not math.isnan(z[0, -1])
        residual_sum = factors.residual_sum(factor, width)
        prediction, inflation, rank, determined = factors.sweep(factor, z, learnt, rest)
        determined &= n > 0
        results[4, i] = OK if determined else UNDETERMINED
        if n > 0:
            results[0, i] = prediction
        if determined and n > rank:
            variance = residual_sum / (n - rank) * inflation
            margin = quantile(series, n - rank) * math.sqrt(variance)
            results[1, i], results[2, i] = prediction - margin, prediction + margin

        if learnt:
            sums_of_row(z, scratch)
            merge(shards.sums[slot], scratch)
            # The data alone decide when to derive, so batch sizes and restarts change no bit.
            doubled = int(n) & int(n + 1) == 0
            if doubled or not (determined and inflation < MAX_ROTATED_LEVERAGE):
                rederive(shards, slot, intercept, scratch, solution)
    return results
