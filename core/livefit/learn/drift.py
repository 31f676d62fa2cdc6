"""Three tests for drift in the standardised prediction errors.

- A shift in their mean: a two-sided CUSUM test (Crosier 1986).
- A shift in one coefficient: the same, on their products with that term. The mean does not show it.
- A lasting bias that is too small for the first: a long moving average.

Runs of autocorrelated errors look like shifts. So each error first loses the part that the one
before it explains, by a slowly updated estimate of their correlation.
"""

import math
from typing import Any

from numba.extending import register_jitable

from livefit.algebra import simd
from livefit.algebra.simd import LANES
from livefit.jit import Floats, clip, inner_kernel
from livefit.state.arrays import Record

ALLOWANCE, THRESHOLD, CLIP = 0.5, 13.0, 3.0
TERM_ALLOWANCE, TERM_THRESHOLD, TERM_CLIP = 0.15, 20.0, 2.0
RECENT_RATE = 0.06
BIAS_ROWS, BIAS_DEVIATIONS, LEAST_BIAS = 500, 4.5, 0.25
WARM_UP_ROWS = 50
CORRELATION_ROWS = 1_000
MAX_CORRELATION, YOUNG_ROWS = 0.98, 450
QUIET_ROWS = 200
"""An alarm stays raised until this many rows have passed without another."""


@register_jitable
def is_active(drift: Record) -> bool:
    return bool(drift["alarms"] > 0 and drift["rows"] - drift["last_alarm"] <= QUIET_ROWS)


@inner_kernel
def watch(drift: Record, cusums: Floats, distances: Floats, z_score: float) -> int:
    """Returns 0; or a column, from 1, whose coefficient has risen; or minus one that has fallen."""
    correlation = _correlation(drift.covariance, drift.variance, drift.rows)
    left = (1 + correlation**2) * drift.variance - 2 * correlation * drift.covariance
    surprise = (z_score - correlation * drift.last) / math.sqrt(max(left, 1 - correlation**2))

    drift.rows += 1
    error, share = clip(z_score, CLIP), 1 / min(drift.rows, CORRELATION_ROWS)
    drift.variance += share * (error**2 - drift.variance)
    drift.covariance += share * (error * clip(drift.last, CLIP) - drift.covariance)
    drift.bias += max(share, 1 / BIAS_ROWS) * (error - drift.bias)
    drift.last = z_score

    is_warm = drift.rows > WARM_UP_ROWS
    # What the latest errors have in common says nothing about which term is to blame.
    apart = surprise - drift.recent
    drift.recent += RECENT_RATE * clip(apart, 2 * CLIP)
    found = _watch_terms(cusums, distances, clip(apart, TERM_CLIP) * is_warm)
    total = cusums[0] + clip(surprise, CLIP) * is_warm
    total = cusums[0] = total - clip(total, ALLOWANCE)
    if abs(total) >= THRESHOLD:
        found, cusums[0] = 1 if total > 0 else -1, 0.0
    elif not found and is_warm and _is_biased(drift):
        found = 1 if drift.bias > 0 else -1
    return found


@inner_kernel
def _watch_terms(cusums: Floats, distances: Floats, surprise: float) -> int:
    """The allowance grows with each product, so noise that follows a term raises no alarm."""
    one, surprises = simd.repeat(1.0), simd.repeat(surprise)
    allowance = simd.repeat(TERM_ALLOWANCE * (1 + surprise * surprise))
    for j in range(1, len(cusums), LANES):
        side = _clip_lanes(simd.repeat(2.0) * simd.load(distances, j), one)
        total = simd.load(cusums, j) + side * surprises
        simd.store(cusums, j, total - _clip_lanes(total, side * side * allowance))
    found, largest = 0, TERM_THRESHOLD
    for j in range(1, len(cusums)):
        if abs(cusums[j]) >= largest:
            found, largest = j + 1 if cusums[j] > 0 else -j - 1, abs(cusums[j])
    if found:
        cusums[1:] = 0.0  # all start again, since correlated terms rise together
    return found


@inner_kernel
def _clip_lanes(values: Any, bound: Any) -> Any:
    return simd.least(simd.most(values, -bound), bound)


@inner_kernel
def _is_biased(drift: Record) -> bool:
    """Half the bias that raises an alarm keeps it raised."""
    square = drift.bias * drift.bias
    seen, variance = square * (4 if is_active(drift) else 1), drift.variance - square
    if seen <= LEAST_BIAS**2 * max(drift.variance, 1.0):
        return False
    correlation = _correlation(drift.covariance - square, variance, drift.rows)
    rows = min(drift.rows, 2 * BIAS_ROWS) * (1 - correlation) / (1 + correlation)
    return bool(seen * rows > BIAS_DEVIATIONS**2 * variance)


@inner_kernel
def note_alarm(drift: Record, names: Floats, found: int, number: float) -> bool:
    """Says whether it is news: the first after a quiet spell, or a later one on another term.

    A change in a term that is far from 0 shows first in the mean, so a term follows that at once.
    """
    is_new, name, waited = not is_active(drift), names[abs(found) - 1], number - drift.row
    wait = 0 if drift.term == names[0] else QUIET_ROWS * (5 if name == names[0] else 1)
    is_news = is_new or (name != drift.term and waited > wait)
    drift.alarms, drift.last_alarm = drift.alarms + is_new, drift.rows
    if is_news:
        drift.term, drift.row, drift.time = name, number, math.nan  # the engine knows the time
    if name == drift.term:
        drift.direction = 1.0 if found > 0 else -1.0
    return bool(is_news)


@inner_kernel
def _correlation(covariance: float, variance: float, rows: float) -> float:
    """A young fit absorbs slow noise, so few rows understate a strong correlation."""
    found = min(max(covariance / variance, 0.0), MAX_CORRELATION) if variance > 0 else 0.0
    return found + (MAX_CORRELATION - found) * found**2 * YOUNG_ROWS / (YOUNG_ROWS + rows)
