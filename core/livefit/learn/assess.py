"""The second pass over rows: calibrate each interval, then score it and watch for trouble.

A model's tracker has its calibration and its tests for drift. Every shard stores one. Where a model
has several, the latest goes along with the rows from shard to shard, and so sees them all.
"""

import math

import numpy as np

from livefit import results as out
from livefit.algebra.simd import prefetch
from livefit.design import rows
from livefit.jit import Floats, Ints, clip, inner_kernel, lean_kernel
from livefit.learn import calibration, drift, outliers, scoring
from livefit.learn.loop import CACHED_SLOTS, ROWS_AHEAD
from livefit.learn.predict import DOF, LEVERAGE
from livefit.learn.rules import Rules
from livefit.state.arrays import NOBODY, Record, ShardArrays

TEST_ROWS = 10_000
"""About so many of the latest rows are tested for noise that follows leverage."""


@lean_kernel
def assess(
    arrays: ShardArrays,
    rules: Rules,
    pooled: np.ndarray,
    slots: Ints,
    batch: Floats,
    diagnostics: Floats,
    learn: bool,
    results: Floats,
    published: Floats,
    origins: Ints,
) -> None:
    """What is scored is what was `published`, which is the `results` unless labels come late.

    Then `origins` has, for each row, the one of this batch that published for it, or -1.
    """
    for i in range(len(slots)):
        if len(arrays.statistics) > CACHED_SLOTS and i + ROWS_AHEAD < len(slots):
            _prefetch(arrays, slots[i + ROWS_AHEAD])
        slot, z, result = slots[i], batch[i], results[:, i]
        source = _latest_tracker(arrays, slot)
        state, covariate = _calibration(arrays, pooled, source, result), _covariate(pooled, result)
        prediction = result[out.PREDICTION]
        margin = result[out.UPPER] - prediction
        if rules.calibrates and calibration.is_calibrated(state) and margin > 0:
            below, above = calibration.multipliers(state, covariate)
            result[out.LOWER] = prediction - below * margin
            result[out.UPPER] = prediction + above * margin
        if len(origins) and origins[i] >= 0:
            for field in range(len(results)):
                published[field, i] = results[field, origins[i]]
        if not (learn and (rows.is_learnable(z) or result[out.OUTLIER])):
            continue
        if arrays.metadata[slot].next != slot:
            _take_tracker(arrays, slot, source)
        is_gross = _has_gross_error(state, covariate, diagnostics[i], result)
        if _watch_values(arrays, rules, slot, z, diagnostics[i], is_gross, result):
            shown = published[:, i]
            scoring.score(arrays.statistics[slot], result[out.ACTUAL], shown)
            _track(arrays, rules, pooled, slot, diagnostics[i], result, shown)


@inner_kernel
def _prefetch(arrays: ShardArrays, slot: int) -> None:
    prefetch(arrays.metadata[slot : slot + 1])
    prefetch(arrays.statistics[slot : slot + 1])
    prefetch(arrays.trackers[slot : slot + 1])
    prefetch(arrays.cusums[slot])


@inner_kernel
def _is_pooled(pooled: np.ndarray, result: Floats) -> bool:
    return bool(len(pooled) > 0 and result[out.NUMBER] <= calibration.POOLED_ROWS)


@inner_kernel
def _calibration(arrays: ShardArrays, pooled: np.ndarray, slot: int, result: Floats) -> Record:
    return pooled[0] if _is_pooled(pooled, result) else arrays.trackers[slot].calibration


@inner_kernel
def _covariate(pooled: np.ndarray, result: Floats) -> float:
    """What the size of an error is taken to depend on."""
    if _is_pooled(pooled, result):
        return 1 / math.sqrt(result[out.NUMBER])
    return float(result[out.PREDICTION])


@inner_kernel
def _latest_tracker(arrays: ShardArrays, slot: int) -> int:
    meta = arrays.metadata[slot]
    if meta.next == slot:
        return slot
    latest = arrays.metadata[meta.leader].latest
    latest = meta.leader if latest == NOBODY else latest
    is_later = arrays.trackers[latest].drift.rows > arrays.trackers[slot].drift.rows
    return int(latest) if is_later else slot


@inner_kernel
def _take_tracker(arrays: ShardArrays, slot: int, source: int) -> None:
    arrays.metadata[arrays.metadata[slot].leader].latest = slot
    if source != slot:
        arrays.trackers[slot] = arrays.trackers[source]
        for j in range(arrays.cusums.shape[1]):
            arrays.cusums[slot, j] = arrays.cusums[source, j]


@inner_kernel
def _watch_values(
    arrays: ShardArrays,
    rules: Rules,
    slot: int,
    z: Floats,
    diagnostics: Floats,
    is_gross: bool,
    result: Floats,
) -> bool:
    """Put any column that is news in the result's OUTLIER. False if the row was discounted."""
    stats, code, target = arrays.statistics[slot], int(result[out.OUTLIER]), rules.width - 1
    result[out.OUTLIER], number = 0.0, result[out.NUMBER]
    if code & out.STARTED_AGAIN:
        scoring.forget(stats)
        outliers.note(stats.outliers, 0.0, math.nan, 0.0)
    if result[out.LEARNING] in (out.TOO_OLD, out.WILD_TIME, out.PROVISIONAL):  # not surely learnt
        return not code & out.DISCOUNTED
    news = -outliers.watch_marks(stats.mark, rules.names, z)
    is_judged = result[out.DEVIATION] > 0 and (diagnostics[DOF] >= 5 or number > 10)
    is_gross |= bool(code & out.DISCOUNTED)
    if is_gross or (result[out.STATUS] == out.EXTRAPOLATED and diagnostics[DOF] >= 1):
        column = _gross_feature(rules, z, diagnostics, is_gross, result) or target * is_gross
        if column and outliers.note(stats.outliers, rules.names[column], z[0, column], number):
            news = news or column
        arrays.metadata[slot].changed = arrays.metadata[slot].unpublished = True
    if stats.outliers.count < 0 or not (stats.outliers.count or is_judged):
        earlier = outliers.review(stats.outliers, rules.names, z, number, is_judged)
        news = rules.width + earlier if earlier else news
    result[out.OUTLIER] = news
    return not code & out.DISCOUNTED


@inner_kernel
def _gross_feature(
    rules: Rules, z: Floats, diagnostics: Floats, is_gross: bool, result: Floats
) -> int:
    is_doubted = abs(result[out.Z_SCORE]) > outliers.DOUBTED_ERROR
    least = outliers.DOUBTED_FEATURE if is_doubted else outliers.GROSS_ALONE
    least = outliers.GROSS if is_gross else least + 10 ** (8 / diagnostics[DOF])
    # Terms that are nearly collinear are far apart in every row, but give it no leverage.
    is_far_out = diagnostics[LEVERAGE] * (diagnostics[DOF] + rules.width) > least * least
    return outliers.gross_feature(diagnostics, z, least) if is_far_out else 0


@inner_kernel
def _has_gross_error(state: Record, covariate: float, diagnostics: Floats, result: Floats) -> bool:
    """A target of 1 is a rare event."""
    z_score = result[out.Z_SCORE]
    if not abs(z_score) > outliers.GROSS or result[out.ACTUAL] == 1:
        return False
    usual = max(calibration.usual_size(state, covariate), 1.0)
    return outliers.is_gross(z_score / usual, diagnostics[DOF])


@inner_kernel
def _track(
    arrays: ShardArrays,
    rules: Rules,
    pooled: np.ndarray,
    slot: int,
    diagnostics: Floats,
    result: Floats,
    shown: Floats,
) -> None:
    tracker, actual, number = arrays.trackers[slot], result[out.ACTUAL], result[out.NUMBER]
    z_score = (actual - shown[out.PREDICTION]) / shown[out.DEVIATION]
    if not (math.isfinite(z_score) and shown[out.STATUS] == out.OK):
        return
    side = (actual > shown[out.UPPER]) - (actual < shown[out.LOWER])
    delay = number - shown[out.NUMBER] if number > shown[out.NUMBER] else 0.0
    state, covariate = _calibration(arrays, pooled, slot, shown), _covariate(pooled, shown)
    calibration.learn(state, covariate, z_score, side, 1 - rules.level, delay)
    if number < rules.watched_from:
        return
    _test_leverage(tracker, z_score, diagnostics[LEVERAGE] * (1 + diagnostics[DOF]) / rules.width)
    found = drift.watch(tracker.drift, arrays.cusums[slot], diagnostics, z_score)
    if found:
        result[out.ALARM] = found * drift.note_alarm(tracker.drift, rules.names, found, number)


@inner_kernel
def _test_leverage(tracker: Record, z_score: float, leverage: float) -> None:
    """Textbook standard errors are wrong if far-out rows are noisier or quieter (White 1980)."""
    if tracker.drift.rows >= drift.WARM_UP_ROWS:
        excess = clip(z_score, drift.CLIP) ** 2 - tracker.drift.variance
        product, kept = excess * (min(leverage, 5.0) - 0.8), 1 - 1 / TEST_ROWS
        tracker.white.total = kept * tracker.white.total + product
        tracker.white.squares = kept * kept * tracker.white.squares + product * product
