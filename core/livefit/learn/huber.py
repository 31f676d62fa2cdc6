"""Huber's weights, by which a row with a large error counts for less.

A row is weighed once, as it comes, so the fit is still exact least squares at those weights. It is
judged by its z-score. While the fit can give none, it is judged by the ranges of the earlier rows.
"""

import math

from livefit import results as out
from livefit.algebra.sums import shrink
from livefit.design import rows
from livefit.jit import Floats, inner_kernel, lean_kernel
from livefit.learn import blocks, outliers
from livefit.learn.predict import predict
from livefit.learn.rules import Rules
from livefit.learn.totals import Workspace
from livefit.state.arrays import ShardArrays

FULL_WEIGHT, NO_WEIGHT = 2.0, 10.0
"""The z-scores up to which a row has all its weight, and from which it is an outlier."""
LASTING_ROWS = 10
"""So many outliers in a row are a real shift."""
FAR_FEATURE, WILD_FEATURE, WILD_TARGET = 1.0, 100.0, 10.0
"""In lengths of the other rows' range."""
FIRST_ROWS, CHECKED_AT = 4, 12
"""Nothing can judge the first rows as they come, so they are held against the next."""

_FIRST, _LATER, _RUNS = 0, 2, 4
"""Where the state's pairs begin: the lows and highs of those rows, and the runs of outliers."""
_SCALE = 0, 0
"""Of the z-scores. The constant's column has no use for a range."""
_LEAST_DOF, _WELL_FOUNDED_LEVERAGE = 5, 0.1
_SCALE_RATE, _LARGEST_STEP, _NORMAL_SIZE = 0.02, 5.0, math.sqrt(2 / math.pi)


@lean_kernel
def weigh(
    arrays: ShardArrays, rules: Rules, slot: int, z: Floats, result: Floats, work: Workspace
) -> tuple[float, int]:
    """The share of its weight that a row keeps, and the bits for its result's OUTLIER.

    If the model has STARTED_AGAIN, its factor must be derived again.
    """
    leader = arrays.metadata[slot].leader
    state, learnt = arrays.huber[leader], arrays.statistics[leader].whole.learnt
    code = 0
    if learnt == CHECKED_AT and _began_wildly(state):
        _start_again(arrays, rules, leader)
        code = out.STARTED_AGAIN
    result[out.DEVIATION] = math.nan
    _, leverage, dof = predict(arrays, rules, slot, z, 0.0, result, work)
    features, target = _spills(state, z) if learnt >= FIRST_ROWS else (0.0, 0.0)
    scale = max(state[_SCALE], 1.0)
    is_judged = result[out.DEVIATION] == 1 and dof >= _LEAST_DOF and not code
    is_far_out = features > (FAR_FEATURE if is_judged else WILD_FEATURE)
    if is_judged:
        # The leverage of a wild feature would excuse any error.
        variance = result[out.UPPER] / (1 + leverage * is_far_out)
        error = abs(rows.target_of(z) - result[out.PREDICTION]) / math.sqrt(variance) / scale
    else:
        error = math.inf if is_far_out else 4 * target

    if error > NO_WEIGHT and _has_mark(state, z):  # however long a run of these, it is no shift
        return 0.0, code | out.DISCOUNTED
    if is_judged:
        state[_SCALE] = scale * (1 + _SCALE_RATE * (min(error / _NORMAL_SIZE, _LARGEST_STEP) - 1))
    error = 1.0 if _is_shift(state[_RUNS:], z, error) else error
    if error <= NO_WEIGHT:
        _widen(state[_FIRST:] if learnt < FIRST_ROWS else state[_LATER:], z)
        return min(1.0, FULL_WEIGHT / error), code
    if is_far_out or (is_judged and leverage < _WELL_FOUNDED_LEVERAGE):
        return 0.0, code | out.DISCOUNTED
    # The few rows behind this prediction may be the wrong ones, so later rows must be able to win.
    return FULL_WEIGHT * NO_WEIGHT / (error * error), code | out.DISCOUNTED


@inner_kernel
def _is_shift(runs: Floats, z: Floats, error: float) -> bool:
    """Count the outliers in a row among the rows with a 0, and those with a 1, in each column.

    So one level may shift alone. The constant's column counts all rows.
    """
    found = False
    for j in range(runs.shape[1] - 1):
        if z[0, j] == 0 or z[0, j] == 1:
            side = int(z[0, j])
            runs[side, j] = 0.0 if error <= FULL_WEIGHT else runs[side, j] + (error > NO_WEIGHT)
            found |= runs[side, j] >= LASTING_ROWS
    return found


@inner_kernel
def _spills(state: Floats, z: Floats) -> tuple[float, float]:
    """How far outside the earlier rows' ranges a row is: its worst feature, and its target."""
    features = spill = 0.0
    for j in range(1, state.shape[1]):
        features, spill = max(features, spill), _spill_in(state, j, z[0, j])
    return features, spill


@inner_kernel
def _spill_in(state: Floats, j: int, value: float) -> float:
    low = min(state[_FIRST, j], state[_LATER, j])
    return _spill(value, value, low, max(state[_FIRST + 1, j], state[_LATER + 1, j]))


@inner_kernel
def _spill(least: float, most: float, low: float, high: float) -> float:
    """In lengths of the range. That of a constant is taken to be as long as it is large."""
    length = abs(high) if high == low else high - low
    return max(low - least, most - high, 0.0) / length if length > 0 else 0.0


@inner_kernel
def _widen(ranges: Floats, z: Floats) -> None:
    for j in range(1, ranges.shape[1]):
        ranges[0, j], ranges[1, j] = min(ranges[0, j], z[0, j]), max(ranges[1, j], z[0, j])


@inner_kernel
def _has_mark(state: Floats, z: Floats) -> bool:
    found = False
    for j in range(1, rows.width_of(z)):
        found |= outliers.looks_like_mark(z[0, j]) and _spill_in(state, j, z[0, j]) > 0
    return found


@inner_kernel
def _began_wildly(state: Floats) -> bool:
    found, target = False, state.shape[1] - 1
    for j in range(1, target + 1):
        first, later = state[_FIRST:, j], state[_LATER:, j]
        spill = _spill(first[0], first[1], later[0], later[1])
        found |= spill > (WILD_TARGET if j == target else WILD_FEATURE)
    return found


@inner_kernel
def _start_again(arrays: ShardArrays, rules: Rules, leader: int) -> None:
    """No row can be taken out of the sums, so all the first few go."""
    slot, state = leader, arrays.huber[leader]
    for j in range(1, rules.width):
        state[_FIRST, j], state[_FIRST + 1, j] = math.inf, -math.inf
    while True:
        stats, meta = arrays.statistics[slot], arrays.metadata[slot]
        stats.own.n = stats.own.mass = stats.own.mass2 = 0.0
        stats.first, meta.changed = stats.end, True
        if arrays.sums.shape[2]:
            shrink(arrays.sums[slot], rules.width, 0.0)
            blocks.scale(arrays, slot, 0.0)
        slot = meta.next
        if slot == leader:
            return
