"""From sums to model documents: estimates, standard errors, tests and intervals."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from livefit.algebra import double_double as dd
from livefit.algebra.solve import Solution, rounding_share, solve, spans_constant
from livefit.algebra.sums import position, triangle_positions
from livefit.design.layout import Layout
from livefit.jit import Floats, Ints, inner_kernel, lean_kernel
from livefit.learn import blocks, calibration, decay, prior
from livefit.learn.combine import tracking_slot
from livefit.learn.exact import ExactLearner
from livefit.learn.rules import Rules
from livefit.learn.totals import Workspace, refit, totals
from livefit.options import FitRequest
from livefit.parts import Key
from livefit.report import sandwich
from livefit.report.documents import Coefficient, Fit
from livefit.report.scores import past_of
from livefit.state.arrays import BLOCKS, Record, ShardArrays

_TERM_FIELDS = tuple(Coefficient.model_fields)
_SUMMARY_FIELDS = ("effective_n", "dof", "r_squared", "residual_sd")
_EFFECTIVE_N, _DOF, _R_SQUARED, _RESIDUAL_SD, _LATEST_WEIGHT, _BLOCK_DOF = range(6)


class _Solved(NamedTuple):
    """Each has a row for each model, with NaN where a figure is unknown."""

    estimates: Floats
    errors: Floats  # the textbook's
    covariances: Floats  # the textbook's; empty unless they are asked for
    shifts: Floats  # (models, BLOCKS, width): how far each block has moved each coefficient
    presence: Floats  # the number of blocks with rows in each column
    excluded: np.ndarray
    summaries: Floats

    @classmethod
    def of(cls, models: int, width: int, with_covariance: bool) -> Self:
        terms = width - 1
        return cls(
            np.full((models, terms), np.nan),
            np.full((models, terms), np.nan),
            np.tile(np.eye(terms * with_covariance), (models, 1, 1)),
            np.zeros((models, BLOCKS, width)),
            np.zeros((models, terms)),
            np.zeros((models, width), bool),
            np.zeros((models, _BLOCK_DOF + 1)),
        )


def fits(learner: ExactLearner, keys: list[Key], request: FitRequest) -> list[Fit]:
    store, (rules, work) = learner.store, learner.settings()
    layout, slots = store.layout, [store.leaders[key] for key in keys]
    level = request.level or store.options.level
    calibrates = (request.inference or store.options.inference) == "calibrated"
    rings = list(map(store.ring, slots))
    trackers = store.arrays.trackers[[tracking_slot(store.arrays, ring) for ring in rings]]
    sums, weights = totals(store.arrays, rules, slots, work)
    own_sums = sums[:, 0].copy() if request.sums else sums[:, 0]
    solved = _Solved.of(len(keys), layout.width, request.covariance)
    leaders = np.array(slots, np.int64)
    _refit_each(store.arrays, rules, work, leaders, sums, weights, calibrates, solved)
    met = _has_met_levels(layout, sums)
    is_calibrated, errors, dof = _calibrated(solved, trackers, met, rules.has_prior)
    figures = _figures(solved.estimates, errors, dof[:, None], level)
    shown = (met & ~solved.excluded)[:, :-1].tolist()
    shared = {"formula": store.options.formula, "target": layout.names[-1], "level": level}
    documents = []
    for i, summary in enumerate(_finite_or_none(solved.summaries).tolist()):
        terms = [
            dict(zip(_TERM_FIELDS, (name, *term), strict=True))
            for name, term, is_shown in zip(layout.names, figures[i], shown[i], strict=False)
            if is_shown
        ]
        is_pooled = store.options.pool and weights["learnt"][i] < calibration.POOLED_ROWS
        state = store.pool_calibration[0] if is_pooled else trackers[i]["calibration"]
        adapts = calibrates and calibration.is_calibrated(state)
        fit = Fit.model_validate(
            {"key": keys[i], "n": weights["n"][i], "learnt": weights["learnt"][i], "terms": terms}
            | shared
            | {"inference": _kind(is_calibrated[i]), "intervals": _kind(adapts)}
            | dict(zip(_SUMMARY_FIELDS, summary, strict=False))
            | past_of(store, rings[i], trackers[i])
        )
        if request.sums:
            scaled = own_sums[i] / solved.summaries[i, _LATEST_WEIGHT]
            fit.sums = _named_sums(layout, np.flatnonzero(met[i]), scaled)
        if request.covariance:
            shifts = solved.shifts[i, :, :-1]
            matrix = shifts.T @ shifts if is_calibrated[i] else solved.covariances[i]
            fit.covariance = _named_covariance(layout, matrix, errors[i])
        documents.append(fit)
    return documents


def _kind(is_calibrated: bool) -> str:
    return "calibrated" if is_calibrated else "classical"


def _calibrated(
    solved: _Solved, trackers: np.ndarray, met: np.ndarray, has_prior: bool
) -> tuple[np.ndarray, Floats, Floats]:
    """Which models need the sandwich; and all their standard errors and degrees of freedom."""
    shifts, (dof, block_dof) = solved.shifts[..., :-1], solved.summaries.T[[_DOF, _BLOCK_DOF]]
    if not block_dof.any():
        return block_dof > 0, solved.errors, dof
    with np.errstate(all="ignore"):
        errors = np.hypot.reduce(shifts, axis=1)
        is_used = sandwich.is_called_for(trackers, (errors / solved.errors) ** 2, block_dof)
        references = (met & solved.excluded)[:, :-1]
        # A prior's own share of the uncertainty is in no block.
        may_narrow = sandwich.may_narrow(shifts, solved.presence, references) & (not has_prior)
    is_known = np.isfinite(solved.errors)
    errors = np.where(may_narrow & is_known, errors, np.maximum(errors, solved.errors))
    return (
        is_used,
        np.where(is_used[:, None], errors, solved.errors),
        np.where(is_used, block_dof, dof),
    )


def _named_covariance(
    layout: Layout, matrix: Floats, errors: Floats
) -> dict[str, dict[str, float]]:
    """Of the terms that have standard errors, whose squares are its diagonal."""
    np.fill_diagonal(matrix := (matrix + matrix.T) / 2, errors**2)
    known = np.flatnonzero(np.isfinite(errors**2)).tolist()
    return {layout.names[i]: {layout.names[j]: float(matrix[i, j]) for j in known} for i in known}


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
    arrays: ShardArrays,
    rules: Rules,
    work: Workspace,
    slots: Ints,
    sums: Floats,
    totals: np.ndarray,
    calibrates: bool,
    solved: _Solved,
) -> None:
    """The sums gain any prior."""
    solution, y = work.solution, rules.width - 1
    for i in range(len(sums)):
        weights, summary = totals[i], solved.summaries[i]
        prior.add_to(rules, work.prior, sums[i], weights)
        penalty = refit(rules, sums[i], weights, solution)
        for j in range(rules.width):
            solved.excluded[i, j] = solution.excluded[j]
        residual, total = _summarise(rules, work, weights, penalty, summary)
        _estimate(
            solution, sums[i], weights.n, summary[_DOF], solved.estimates[i], solved.errors[i]
        )
        for row in solved.covariances[i]:
            sandwich.divide(solution, row)
            for j in range(y):
                row[j] *= solution.pivots[0, y] / summary[_DOF]
        if calibrates and summary[_DOF] >= sandwich.LEAST_ROWS and solution.pivots[0, y] > 0:
            shifts = solved.shifts[i]
            summary[_BLOCK_DOF] = blocks.gather(arrays, rules, slots[i], weights, solution, shifts)
            for block in shifts:
                for j in range(y):
                    solved.presence[i, j] += block[j] != 0
                sandwich.divide(solution, block)
        noise = rounding_share(weights.n) * solution.scales[y]
        if not rules.intercept:
            if penalty:
                solve(sums[i], weights.n, 0.0, solution)
            if spans_constant(sums[i], weights.n, solution):
                total = _centred_total(sums[i], rules.width)
        summary[_R_SQUARED] = 1 - residual / total if total > noise else np.nan


@inner_kernel
def _centred_total(sums: Floats, width: int) -> float:
    """Σy² − (Σy)² / n."""
    y = width - 1
    sum_y = dd.load(sums, position(0, y, width))
    explained = dd.raw_product(sum_y, dd.divide(sum_y, dd.load(sums, 0)))
    return dd.subtract(dd.load(sums, position(y, y, width)), explained)[0]


@inner_kernel
def _summarise(
    rules: Rules, work: Workspace, weights: Record, penalty: float, summary: Floats
) -> tuple[float, float]:
    """Fill in all but R², and return its two sums of squares. An intercept centres the total."""
    upper, slopes, pivots, scales, _ = work.solution
    y, rank = len(scales) - 1, 0
    total = residual = pivots[0, y]
    for k in range(y):
        rank += pivots[0, k] > 0
        if k > 0:
            total += upper[y, 0, k] * pivots[0, k] * upper[y, 0, k]
            residual -= penalty * slopes[y, 0, k] * slopes[y, 0, k]
    residual = max(residual, 0.0)
    mass, mass2 = prior.masses(rules, work.prior, weights, rank)
    dof = summary[_DOF] = max(decay.kish(mass, mass2) - rank, 0.0)
    summary[_EFFECTIVE_N] = decay.effective_rows(weights)
    summary[_RESIDUAL_SD] = math.sqrt(residual / dof * mass / mass2) if dof >= 1 else np.nan
    summary[_LATEST_WEIGHT] = decay.latest_weight(rules, weights)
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
