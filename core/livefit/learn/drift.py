"""A two-sided CUSUM test for a shift in the standardised prediction errors.

Runs of autocorrelated errors look like shifts. So each error first loses the part that the one
before it explains, by a slowly updated estimate of their correlation.
"""

import math

from livefit.jit import inner_kernel
from livefit.state.arrays import Record

ALLOWANCE, THRESHOLD, CLIP = 0.5, 13.0, 3.0
WARM_UP_ROWS = 50
CORRELATION_ROWS = 1_000
MAX_CORRELATION = 0.98
QUIET_ROWS = 200
"""An alarm stays raised until this many rows have passed without another."""


@inner_kernel
def watch(drift: Record, z_score: float) -> float:
    """Returns 1 or -1 when the errors have just begun to run high or low; otherwise 0."""
    correlation = drift.covariance / drift.variance if drift.variance > 0 else 0.0
    correlation = min(max(correlation, 0.0), MAX_CORRELATION)
    surprise = _clip((z_score - correlation * drift.last) / math.sqrt(1 - correlation**2))

    drift.rows += 1
    share = 1 / min(drift.rows, CORRELATION_ROWS)
    drift.variance += share * (_clip(z_score) ** 2 - drift.variance)
    drift.covariance += share * (_clip(z_score) * _clip(drift.last) - drift.covariance)
    drift.last = z_score
    if drift.rows <= WARM_UP_ROWS:
        return 0.0

    drift.high = max(0.0, drift.high + surprise - ALLOWANCE)
    drift.low = max(0.0, drift.low - surprise - ALLOWANCE)
    if max(drift.high, drift.low) < THRESHOLD:
        return 0.0
    is_new = not drift.alarms or drift.rows - drift.last_alarm > QUIET_ROWS
    drift.direction = 1.0 if drift.high > drift.low else -1.0
    drift.alarms += is_new
    drift.last_alarm, drift.high, drift.low = drift.rows, 0.0, 0.0
    return float(drift.direction) if is_new else 0.0


@inner_kernel
def _clip(value: float) -> float:
    return min(max(value, -CLIP), CLIP)
