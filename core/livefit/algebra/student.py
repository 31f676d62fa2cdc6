"""Student's t quantile at a few nanoseconds a row, for prediction intervals."""

import functools

from numpy.polynomial import Chebyshev
from scipy.special import stdtrit

from livefit.algebra.simd import fma
from livefit.jit import Floats, inner_kernel


@functools.cache
def quantile_series(level: float) -> Floats:
    """The two-sided quantile as a Chebyshev series in 1/dof, in which it is smooth."""
    degree = 16 if level <= 0.95 else 32
    series = Chebyshev.interpolate(lambda u: stdtrit(1 / u, (1 + level) / 2), degree, [0, 1])
    return series.coef.astype(float)


@inner_kernel
def quantile(series: Floats, dof: float) -> float:
    """Clenshaw's recurrence, for dof >= 1."""
    x = 2 / dof - 1
    current = previous = 0.0
    for k in range(len(series) - 1, 0, -1):
        current, previous = fma(2 * x, current, series[k] - previous), current
    return float(x * current + series[0] - previous)
