"""Standard errors that hold for any noise, and the evidence that calls for them.

The covariance is the sandwich S⁻¹ (Σ bbᵀ) S⁻¹ over the blocks b of `livefit.learn.blocks`.
"""

import math

import numpy as np
from scipy.special import chdtri

from livefit.algebra.solve import Solution
from livefit.jit import Floats, inner_kernel
from livefit.learn.calibration import LOG_ODDS
from livefit.learn.drift import CORRELATION_ROWS, WARM_UP_ROWS
from livefit.state.arrays import BLOCKS

LEAST_ROWS, LEAST_DOF = 30, 3
"""Of the fit beyond its coefficients, and of its blocks."""
DEVIATIONS, DEVIATIONS_IF_CALIBRATED = 4.0, 2.5
"""A test's result is evidence from here; or sooner, if the intervals have had to adapt."""
CHANCE = 1e-3
"""That the blocks of textbook noise are taken for evidence, over all terms."""


@inner_kernel
def divide(solution: Solution, vector: Floats) -> None:
    """Multiply it by S⁻¹ = U⁻¹D⁻¹U⁻ᵀ, where column j of U⁻¹ is (−slopes[j], 1)."""
    slopes, pivots, y = solution.slopes, solution.pivots, len(solution.scales) - 1
    for j in range(y - 1, -1, -1):
        for k in range(j if pivots[0, j] > 0 else 0):
            vector[j] -= slopes[j, 0, k] * vector[k]
        vector[j] = vector[j] / pivots[0, j] if pivots[0, j] > 0 else 0.0
    for j in range(y):
        for k in range(j if pivots[0, j] > 0 else 0):
            vector[k] -= slopes[j, 0, k] * vector[j]


def is_called_for(trackers: np.ndarray, ratios: Floats, dof: Floats) -> np.ndarray:
    """For each model, given each term's variance by the blocks as a multiple of the textbook's."""
    drift, white = trackers["drift"], trackers["white"]
    rows = np.minimum(drift["rows"], 2 * CORRELATION_ROWS)
    tests = np.fmax(
        abs(drift["covariance"] / drift["variance"]) * np.sqrt(rows),
        abs(white["total"]) / np.sqrt(white["squares"]),
    )
    is_unusual = trackers["calibration"]["evidence"] >= LOG_ODDS
    is_found = tests > np.where(is_unusual, DEVIATIONS_IF_CALIBRATED, DEVIATIONS)
    chances = CHANCE / np.isfinite(ratios).sum(axis=1)
    is_found |= np.fmax.reduce(ratios, axis=1) * dof > chdtri(dof, chances)
    return np.asarray(is_found & (rows > WARM_UP_ROWS) & (dof >= LEAST_DOF))


def may_narrow(shifts: Floats, is_present: np.ndarray, is_reference: np.ndarray) -> np.ndarray:
    """Whether each term rests on enough blocks to be believed below the textbook's figure.

    A rare level does not, nor does a term beside a rare reference, or one that one block rules.
    """
    is_common = is_present >= math.ceil(0.75 * BLOCKS)
    has_common_references = (is_common | ~is_reference).all(axis=1, keepdims=True)
    is_spread = (shifts**2).max(axis=1) < 0.9 * (shifts**2).sum(axis=1)
    return np.asarray(is_common & has_common_references & is_spread)
