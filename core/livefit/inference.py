"""From sums to model documents: estimates, standard errors, tests and intervals."""

import math

import numpy as np
from scipy.special import stdtr, stdtrit

from livefit.design import Design
from livefit.documents import Coefficient, Fit
from livefit.jit import Floats, kernel
from livefit.solve import new_solution, rounding_share, solve
from livefit.sums import position

LEVEL = 0.95
_TERM_FIELDS = tuple(Coefficient.model_fields)


def fits(design: Design, keys: list[str | None], sums: Floats) -> list[Fit]:
    """Refit models from their sums, of shape (models, 2, size)."""
    intercept = design.formula.intercept
    estimates, errors, summaries = _refit(sums, len(design.names), intercept)
    dof = summaries[:, :1]
    with np.errstate(all="ignore"):
        t = estimates / errors
    margins = stdtrit(dof, (1 + LEVEL) / 2) * errors
    columns = (
        estimates,
        errors,
        t,
        2 * stdtr(dof, -abs(t)),
        estimates - margins,
        estimates + margins,
    )
    figures = _finite_or_none(np.stack(columns, axis=2)).tolist()
    shared = {"formula": str(design.formula), "target": design.names[-1]}
    names, first = design.names[:-1], 0 if intercept else 1
    rows = sums[:, 0, 0].tolist()
    return [
        Fit.model_validate(
            {
                "key": key,
                "n": n,
                "terms": [
                    dict(zip(_TERM_FIELDS, (name, *term), strict=True))
                    for name, term in zip(names[first:], terms[first:], strict=True)
                ],
                **dict(zip(("dof", "r_squared", "residual_sd"), summary, strict=True)),
                **shared,
            }
        )
        for key, n, terms, summary in zip(
            keys, rows, figures, _finite_or_none(summaries).tolist(), strict=True
        )
    ]


def named_sums(design: Design, sums: Floats) -> dict[str, float]:
    """One model's sums, rounded to float64: `n`, `sum(x)`, `sum(x*y)` and so on."""
    names = design.names[1:]
    products = [f"{left}*{right}" for i, left in enumerate(names) for right in names[i:]]
    labels = ["n", *(f"sum({name})" for name in names + products)]
    return dict(zip(labels, sums[0].tolist(), strict=True))


def _finite_or_none(values: Floats) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.array(None))


@kernel
def _refit(sums: Floats, width: int, intercept: bool) -> tuple[Floats, Floats, Floats]:
    """Each model's estimates, standard errors and (dof, R², residual SD); NaN where unknown."""
    y = width - 1
    estimates, errors = np.full((len(sums), y), np.nan), np.full((len(sums), y), np.nan)
    summaries = np.empty((len(sums), 3))
    solution = new_solution(width)
    upper, slopes, pivots, scales = solution
    for model in range(len(sums)):
        solve(sums[model], intercept, solution)
        dof = sums[model, 0, 0]
        noise = rounding_share(dof)
        explained, residual = 0.0, pivots[0, y]
        for k in range(y):
            dof -= pivots[0, k] > 0
            if k > 0:
                explained += upper[y, 0, k] * pivots[0, k] * upper[y, 0, k]
        residual_sd = math.sqrt(residual / dof) if dof > 0 else np.nan
        total = explained + residual
        summaries[model, 0] = dof
        summaries[model, 1] = explained / total if total > noise * scales[y] else np.nan
        summaries[model, 2] = residual_sd
        for k in range(y):
            if pivots[0, k] > 0:
                size = abs(slopes[y, 0, k]) * math.sqrt(sums[model, 0, position(k, k, width)])
                is_zero = size <= noise * math.sqrt(scales[y])
                estimates[model, k] = 0.0 if is_zero else slopes[y, 0, k]
                # diag(S⁻¹) = Σ_j (U⁻¹)²_kj / D_j, and column j of U⁻¹ is (−slopes[j], 1).
                variance = 1 / pivots[0, k]
                for j in range(k + 1, y):
                    if pivots[0, j] > 0:
                        variance += slopes[j, 0, k] / pivots[0, j] * slopes[j, 0, k]
                errors[model, k] = residual_sd * math.sqrt(variance)
    return estimates, errors, summaries
