"""Student's t quantile at a few nanoseconds a row, for prediction intervals."""

import functools

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.special import stdtrit

from livefit.algebra.simd import fma
from livefit.jit import Floats, inner_kernel

MANY_DOF, SHORT_SERIES = 256, 6
"""From so many degrees of freedom on, so few terms give every digit."""


@functools.cache
def quantile_series(level: float) -> Floats:
    """The two-sided quantile as Chebyshev series in 1/dof: a short one, and one for any dof."""
    degrees = {MANY_DOF: SHORT_SERIES - 1, 1: 16 if level <= 0.95 else 32}
    series = (
        Chebyshev.interpolate(lambda u: stdtrit(1 / u, (1 + level) / 2), degree, [0, 1 / least])
        for least, degree in degrees.items()
    )
    return np.concatenate([each.coef for each in series]).astype(float)


@inner_kernel
def quantile(series: Floats, dof: float) -> float:
    """For dof >= 1."""
    if dof >= MANY_DOF:
        return _evaluate(series[:SHORT_SERIES], 2 * MANY_DOF / dof - 1)
    return _evaluate(series[SHORT_SERIES:], 2 / dof - 1)


@inner_kernel
def _evaluate(series: Floats, x: float) -> float:
    """Clenshaw's recurrence."""
    current = previous = 0.0
    for k in range(len(series) - 1, 0, -1):
        current, previous = fma(2 * x, current, series[k] - previous), current
    return float(x * current + series[0] - previous)
