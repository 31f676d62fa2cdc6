"""Predicting a row from its model's factor, with an interval."""

import math

import numpy as np

from livefit import results as out
from livefit.algebra import factor as factors
from livefit.algebra.student import quantile
from livefit.design import rows
from livefit.jit import Floats, inner_kernel
from livefit.learn import decay, prior
from livefit.learn.rules import Rules
from livefit.learn.totals import Workspace
from livefit.state.arrays import ShardArrays, term_lanes

LEVERAGE, DOF = 0, -1
"""A row's diagnostics: these two, and between them its `factor.distances`."""


def new_diagnostics(count: int, width: int) -> Floats:
    return np.empty((count, term_lanes(width) + 1))


@inner_kernel
def predict(
    arrays: ShardArrays,
    rules: Rules,
    slot: int,
    z: Floats,
    weight: float,
    result: Floats,
    work: Workspace,
) -> tuple[bool, float, float]:
    """The same sweep rotates the row in, at this weight.

    Returns whether the factor took it well, the prediction's variance as a multiple of the noise's,
    and the degrees of freedom.
    """
    first = arrays.metadata[slot].leader
    leader, factor = arrays.statistics[first], arrays.factors[first]
    model = leader.whole
    residual_sum, has_errors = factors.residual_sum(factor, rules.width)
    prediction, leverage, rank, determined = factors.sweep(
        factor, z, rules.width, weight, leader.usual_weight, work.rest
    )
    mass, mass2 = prior.masses(rules, work.prior, model, rank)
    # As if the decay weights were scaled to add up to the effective number of rows.
    noise, dof = mass / mass2, decay.kish(mass, mass2) - rank
    has_rows = model.n + prior.counted_rows(work.prior) >= rules.min_rows
    is_known = has_rows and determined and z[rows.KIND] == rows.COMPLETE
    is_near = leverage * leader.usual_weight <= rules.most_leverage * noise
    result[out.STATUS] = (out.OK if is_near else out.EXTRAPOLATED) if is_known else out.UNDETERMINED
    if has_rows:
        result[out.PREDICTION] = prediction

    noise /= z[rows.WEIGHT]
    if is_known and dof >= 1:
        result[out.LOWER], result[out.UPPER] = dof, residual_sum / dof * (noise + leverage)
        result[out.DEVIATION] = 1.0 if has_errors else math.nan
    return determined and weight * leverage < factors.MAX_CANCELLATION, leverage / noise, dof


@inner_kernel
def add_intervals(series: Floats, results: Floats) -> None:
    """Apart from the main loop, in which this long chain would hold up the next row.

    So far LOWER has the degrees of freedom, and UPPER the variance of the prediction's error.
    """
    for i in range(results.shape[1]):
        prediction, deviation = results[out.PREDICTION, i], math.sqrt(results[out.UPPER, i])
        deviation = deviation if deviation < math.inf else math.nan
        margin = quantile(series, results[out.LOWER, i]) * deviation
        results[out.LOWER, i], results[out.UPPER, i] = prediction - margin, prediction + margin
        results[out.DEVIATION, i] *= deviation
        results[out.Z_SCORE, i] = (results[out.ACTUAL, i] - prediction) / results[out.DEVIATION, i]
