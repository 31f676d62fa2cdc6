"""From sums to model documents: estimates, standard errors, tests and intervals."""

import math

import numpy as np
from scipy.special import stdtr, stdtrit

from livefit.algebra import double_double as dd
from livefit.algebra.solve import Solution, rounding_share, solve, spans_constant
from livefit.algebra.sums import position, triangle_positions
from livefit.design.layout import Layout
from livefit.jit import Floats, Ints, inner_kernel, lean_kernel
from livefit.learn import decay
from livefit.learn.combine import merged_statistics
from livefit.learn.exact import ExactLearner
from livefit.learn.rules import Rules
from livefit.learn.totals import refit, totals
from livefit.parts import Key
from livefit.report.documents import Coefficient, Fit
from livefit.report.scores import scores_and_drift
from livefit.state.arrays import Record

_TERM_FIELDS = tuple(Coefficient.model_fields)
_SUMMARY_FIELDS = ("effective_n", "dof", "r_squared", "residual_sd")
_DOF, _R_SQUARED, _LATEST_WEIGHT = 1, 2, len(_SUMMARY_FIELDS)


def fits(learner: ExactLearner, keys: list[Key], with_sums: bool, level: float) -> list[Fit]:
    store, (rules, work) = learner.store, learner.settings()
    layout, slots = store.layout, [store.leaders[key] for key in keys]
    sums, weights = totals(store.arrays, rules, slots, work)
    estimates, errors = np.full((2, len(keys), layout.width - 1), np.nan)
    excluded = np.empty((len(keys), layout.width), bool)
    summaries = np.empty((len(keys), _LATEST_WEIGHT + 1))
    _refit_each(rules, sums, weights, work.solution, estimates, errors, excluded, summaries)
    figures = _figures(estimates, errors, summaries[:, [_DOF]], level)
    met = _has_met_levels(layout, sums)
    shown = (met & ~excluded)[:, :-1].tolist()
    shared = {"formula": store.options.formula, "target": layout.names[-1], "level": level}
    documents = []
    for i, summary in enumerate(_finite_or_none(summaries).tolist()):
        terms = [
            dict(zip(_TERM_FIELDS, (name, *term), strict=True))
            for name, term, is_shown in zip(layout.names, figures[i], shown[i], strict=False)
            if is_shown
        ]
        fit = Fit.model_validate(
            {"key": keys[i], "n": weights["n"][i], "learnt": weights["learnt"][i], "terms": terms}
            | shared
            | dict(zip(_SUMMARY_FIELDS, summary, strict=False))
            | scores_and_drift(merged_statistics(store.arrays.statistics[store.ring(slots[i])]))
        )
        if with_sums:
            scaled = sums[i, 0] / summaries[i, _LATEST_WEIGHT]
            fit.sums = _named_sums(layout, np.flatnonzero(met[i]), scaled)
        documents.append(fit)
    return documents


def _figures(
    estimates: Floats, errors: Floats, dof: Floats, level: float
) -> list[list[list[float]]]:
    with np.errstate(all="ignore"):
        t = estimates / errors
        margins = stdtrit(dof, (1 + level) / 2) * errors
    columns = (
        estimates,
        errors,
        t,
        2 * stdtr(dof, -abs(t)),
        estimates - margins,
        estimates + margins,
    )
    return list(_finite_or_none(np.stack(columns, axis=2)).tolist())


def _has_met_levels(layout: Layout, sums: Floats) -> np.ndarray:
    """For each model and column: False where only other models have met the column's level."""
    columns = np.arange(layout.width)
    used = sums[:, 0, columns * layout.width - columns * (columns - 1) // 2] > 0
    met = np.ones(used.shape, bool)
    for witness, ranks in zip(layout.coding.witness, layout.ranks, strict=True):
        met &= (ranks < 0) | (used @ (witness[:, None] == ranks))
    return met


def _named_sums(layout: Layout, columns: Ints, sums: Floats) -> dict[str, float]:
    """`n`, `sum(x)`, `sum(x*y)` and so on, rounded to float64."""
    names = [layout.names[column] for column in columns[1:]]
    products = [f"{left}*{right}" for i, left in enumerate(names) for right in names[i:]]
    labels = ["n", *(f"sum({name})" for name in names + products)]
    return dict(zip(labels, sums[triangle_positions(columns, layout.width)].tolist(), strict=True))


def _finite_or_none(values: Floats) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.array(None))


@lean_kernel
def _refit_each(
    rules: Rules,
    sums: Floats,
    totals: np.ndarray,
    solution: Solution,
    estimates: Floats,
    errors: Floats,
    excluded: np.ndarray,
    summaries: Floats,
) -> None:
    """Fill the last four with a row for each model, leaving NaN where a figure is unknown."""
    for i in range(len(sums)):
        weights = totals[i]
        penalty = refit(rules, sums[i], weights, solution)
        for j in range(rules.width):
            excluded[i, j] = solution.excluded[j]
        residual, total = _summarise(solution, weights, penalty, summaries[i])
        latest = decay.latest_clock(rules, weights)
        summaries[i, _LATEST_WEIGHT] = decay.weight_at(rules, latest, weights.landmark)
        _estimate(solution, sums[i], weights.n, summaries[i, _DOF], estimates[i], errors[i])
        noise = rounding_share(weights.n) * solution.scales[rules.width - 1]
        if not rules.intercept:
            if penalty:
                solve(sums[i], weights.n, 0.0, solution)
            if spans_constant(sums[i], weights.n, solution):
                total = _centred_total(sums[i], rules.width)
        summaries[i, _R_SQUARED] = 1 - residual / total if total > noise else np.nan


@inner_kernel
def _centred_total(sums: Floats, width: int) -> float:
    """Σy² − (Σy)² / n."""
    y = width - 1
    sum_y = dd.load(sums, position(0, y, width))
    explained = dd.raw_product(sum_y, dd.divide(sum_y, dd.load(sums, 0)))
    return dd.subtract(dd.load(sums, position(y, y, width)), explained)[0]


@inner_kernel
def _summarise(
    solution: Solution, weights: Record, penalty: float, summary: Floats
) -> tuple[float, float]:
    """Fill in all but R², and return its two sums of squares. An intercept centres the total."""
    upper, slopes, pivots, scales, _ = solution
    y = len(scales) - 1
    dof = summary[0] = decay.effective_rows(weights)
    total = residual = pivots[0, y]
    for k in range(y):
        dof -= pivots[0, k] > 0
        if k > 0:
            total += upper[y, 0, k] * pivots[0, k] * upper[y, 0, k]
            residual -= penalty * slopes[y, 0, k] * slopes[y, 0, k]
    residual = max(residual, 0.0)
    summary[_DOF] = max(dof, 0.0)
    summary[3] = math.sqrt(residual / dof * weights.mass / weights.mass2) if dof >= 1 else np.nan
    return residual, total


@inner_kernel
def _estimate(
    solution: Solution, sums: Floats, rows: float, dof: float, estimates: Floats, errors: Floats
) -> None:
    _, slopes, pivots, scales, _ = solution
    y = len(scales) - 1
    deviation = math.sqrt(pivots[0, y] / dof) if dof >= 1 else np.nan
    for k in range(y):
        if pivots[0, k] > 0:
            size = abs(slopes[y, 0, k]) * math.sqrt(sums[0, position(k, k, y + 1)])
            is_noise = size <= rounding_share(rows) * math.sqrt(scales[y])
            estimates[k] = 0.0 if is_noise else slopes[y, 0, k]
            # diag(S⁻¹) = Σ_j (U⁻¹)²_kj / D_j, and column j of U⁻¹ is (−slopes[j], 1).
            variance = 1 / pivots[0, k]
            for j in range(k + 1, y):
                if pivots[0, j] > 0:
                    variance += slopes[j, 0, k] / pivots[0, j] * slopes[j, 0, k]
            errors[k] = deviation * math.sqrt(variance)
