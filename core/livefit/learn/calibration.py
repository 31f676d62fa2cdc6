"""Prediction intervals that hold their level when the noise is not the textbook's.

Each side of an interval is the textbook's half-width, times two things:

- A forecast of the error's size, in the textbook's standard deviations. It follows the long-run
  size, a covariate such as the prediction, and the latest errors, as far as each has been useful.
- A multiplier that grows at each miss and shrinks a little at each hit (Gibbs and Candès 2021). It
  can stay bounded only if the share of misses is the one asked for, whatever the noise.

Adapting costs width where the textbook is right, so it starts only at evidence that it is not.
"""

import math

from numba.extending import register_jitable

from livefit.jit import clip, inner_kernel
from livefit.state.arrays import Record

LOG_ODDS, MISS_DEVIATIONS = 10.0, 3.7
"""Either is evidence: the forecast of size has done this much better, or the misses are off."""
POOLED_ROWS = 100
"""Under `--pool`, the first so many rows of all keys are calibrated together."""

_NORMAL_SIZE = math.sqrt(2 / math.pi)
_LARGEST_ERROR, _LARGEST_POSITION, _MOST_RELIANCE = 5.0, 6.0, 0.4
_PRIOR_ROWS = 25
_SIZE_RATE, _RECENT_RATE, _CENTRE_RATE = 0.001, 0.7, 0.002
_MISS_RATE, _CLUSTERED_MISS_RATE, _TILT_RATE = 0.035, 0.2, 0.004
_PROMPT_ROWS = 10
"""An error that is known this many rows late says half as much about the next."""
_MOST_OVERSHOOT = 1.5
"""How far the width's logarithm may move on misses whose cause has already been mended."""


@register_jitable
def is_calibrated(state: Record) -> bool:
    return bool(state["evidence"] >= LOG_ODDS)


@inner_kernel
def multipliers(state: Record, covariate: float) -> tuple[float, float]:
    """Of the textbook's half-width, below the prediction and above it."""
    position = _position(state, covariate)
    size = _usual_size(state, position) * _persistence(state)
    low = state.width - state.balance + state.low_tilt * position
    high = state.width + state.balance + state.high_tilt * position
    return size * _exp(low), size * _exp(high)


@inner_kernel
def usual_size(state: Record, covariate: float) -> float:
    """Of the z-scores of such rows. It is 1 under the textbook's noise."""
    return _usual_size(state, _position(state, covariate))


@inner_kernel
def learn(
    state: Record, covariate: float, z_score: float, side: int, miss_rate: float, delay: float
) -> None:
    """`side` is -1 or 1 where the published interval was missed, `delay` rows ago; or else 0."""
    state.rows += 1
    position, persistence = _position(state, covariate), _persistence(state)
    forecast = _usual_size(state, position) * persistence
    early = 1 / (state.rows + _PRIOR_ROWS)
    if is_calibrated(state):
        _learn_misses(state, position, side, miss_rate, early, delay)
    else:
        _weigh_evidence(state, z_score, forecast, abs(side) - miss_rate, miss_rate)

    # Each is a step down the gradient of the forecast's relative error.
    ratio, rate = min(abs(z_score) / (_NORMAL_SIZE * forecast), _LARGEST_ERROR), _SIZE_RATE + early
    reliance = state.reliance + rate * (ratio - 1) * clip((state.recent - 1) / persistence, 1.0)
    state.reliance = min(max(reliance, 0.0), _MOST_RELIANCE)
    state.slope += rate / 2 * (ratio - 1) * position
    state.bend += rate / 2 * (ratio - 1) * (abs(position) - 1)
    state.size = max(state.size * (1 + rate * (min(ratio * persistence, _LARGEST_ERROR) - 1)), 1e-9)
    state.recent += _RECENT_RATE * _promptness(delay) * (ratio * persistence - state.recent)

    rate, offset = max(1 / state.rows, _CENTRE_RATE), covariate - state.centre
    if state.spread > 0:  # so that one wild prediction leaves no lasting trace
        offset = clip(offset, 10 * _LARGEST_POSITION * state.spread)
    state.centre += rate * offset
    state.spread += rate * (abs(offset) - state.spread) * (state.rows > 1)


@inner_kernel
def _weigh_evidence(
    state: Record, z_score: float, forecast: float, excess: float, miss_rate: float
) -> None:
    """Until there is enough, `width` counts the misses beyond those expected."""
    logarithm = 2 * (forecast - 1) / (forecast + 1)  # near enough, and much quicker
    # An early z-score has few degrees of freedom, so no single row may count for much.
    gain = clip(z_score * z_score * (1 - 1 / (forecast * forecast)) / 2 - logarithm, 3.0)
    state.evidence, state.width = max(state.evidence + gain, 0.0), state.width + excess
    variance = (state.rows + _PRIOR_ROWS) * miss_rate * (1 - miss_rate) + 0.5
    if is_calibrated(state) or state.width**2 > MISS_DEVIATIONS**2 * variance:
        state.evidence, state.width = LOG_ODDS, 0.0


@inner_kernel
def _learn_misses(
    state: Record, position: float, side: int, miss_rate: float, early: float, delay: float
) -> None:
    """The balance is bounded, so if one side is never missed, the other takes all the misses."""
    rate, promptness = (
        _MISS_RATE + _CLUSTERED_MISS_RATE * state.reliance + early,
        _promptness(delay),
    )
    rate *= _MOST_OVERSHOOT / (_MOST_OVERSHOOT + rate * delay)
    state.width = clip(state.width + rate * (abs(side) - miss_rate), 5.0)
    state.balance = clip(state.balance + rate * side * max(promptness, 0.3), 1.5)
    tilt = promptness * _TILT_RATE * position
    state.low_tilt = clip(state.low_tilt + tilt * ((side < 0) - miss_rate / 2), 0.5)
    state.high_tilt = clip(state.high_tilt + tilt * ((side > 0) - miss_rate / 2), 0.5)


@inner_kernel
def _exp(x: float) -> float:
    """Any rising function would do, and this is several times as quick as the true one."""
    return (1 + x * (1 / 16)) ** 16


@inner_kernel
def _promptness(delay: float) -> float:
    return _PROMPT_ROWS / (_PROMPT_ROWS + delay)


@inner_kernel
def _position(state: Record, covariate: float) -> float:
    """Where a covariate stands among the recent ones, in mean absolute deviations."""
    offset = covariate - state.centre
    return clip(offset / state.spread, _LARGEST_POSITION) if state.spread > 0 else 0.0


@inner_kernel
def _usual_size(state: Record, position: float) -> float:
    effect = state.slope * position + state.bend * (abs(position) - 1)
    return float(state.size * (1 + max(effect, 0.0)) / (1 - min(effect, 0.0)))


@inner_kernel
def _persistence(state: Record) -> float:
    return float(1 + state.reliance * (state.recent - 1))
