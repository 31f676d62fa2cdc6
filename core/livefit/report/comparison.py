"""Other learners in a model document."""

import math
from typing import Any

from livefit.design.layout import Layout
from livefit.formula.terms import Term
from livefit.learn.learner import AddedLearner
from livefit.report.documents import Coefficient, Compared, Fit
from livefit.report.scores import scores_of

DIVERGED_ERROR_RATIO = 100
"""A learner has diverged when its recent error is this many times that of predicting the mean."""


def compared(learner: AddedLearner, slots: list[int], layout: Layout, fit: Fit) -> Compared:
    """Its models do not merge, so the coefficients are those of the shard with most rows."""
    statistics, shards = learner.statistics(slots), list(map(learner.coefficients, slots))
    recent = (scores := scores_of(statistics)).recent
    found = shards[int(statistics["targets"].argmax())] or {}
    found = _against_references(found, layout, set(fit.coefficients))
    is_far_off = (
        recent.baseline_rmse
        and (recent.rmse or math.inf) > DIVERGED_ERROR_RATIO * recent.baseline_rmse
    )
    return Compared(
        learner=learner.name,
        coefficients={n: value if math.isfinite(value) else None for n, value in found.items()},
        scores=scores,
        diverged=bool(is_far_off and recent.rmse != 0) or None in shards,
        shards=len(slots),
    )


def published_by(fit: Fit, name: str) -> Fit:
    """The document with that learner in the exact model's place, and the exact model compared."""
    [chosen] = (other for other in fit.compared if other.learner == name)
    exact = Compared(learner=fit.learner, coefficients=fit.coefficients, scores=fit.scores)
    blank: dict[str, Any] = dict.fromkeys(Coefficient.model_fields)
    names = dict.fromkeys([*fit.coefficients, *chosen.coefficients])
    terms = [
        Coefficient(**blank | {"name": n, "estimate": chosen.coefficients.get(n)}) for n in names
    ]
    return fit.model_copy(
        update={"learner": name, "terms": terms, "scores": chosen.scores}
        | {"compared": [exact, *(other for other in fit.compared if other is not chosen)]}
        | {"r_squared": None, "residual_sd": None, "covariance": None}
    )


def _against_references(
    found: dict[str, float], layout: Layout, shown: set[str]
) -> dict[str, float]:
    """river weighs every level. Fold each reference level into the others, as the exact fit has it.

    A reference's column is its term without the category, less the other levels' columns.
    """
    columns = dict(zip(layout.names[1:-1], layout.columns, strict=True))
    names = {(term, frozenset(chosen.items())): name for name, (term, chosen) in columns.items()}
    names[Term(()), frozenset()] = layout.names[0]
    found = dict(found)
    for row, category in enumerate(layout.formula.categories):
        reduced = [
            name
            for name, rank in zip(layout.names, layout.coding.reduced[row], strict=True)
            if rank >= 0
        ]
        met = {columns[name][1][category] for name in reduced if name in found}
        kept = {columns[name][1][category] for name in reduced if name in shown}
        for name in [name for name in reduced if name in found]:
            term, chosen = columns[name]
            others = frozenset(chosen.items()) - {(category, chosen[category])}
            parent = names.get((Term(tuple(f for f in term.factors if f != category)), others))
            if chosen[category] not in kept and parent:
                weight = found.pop(name)
                found[parent] = found.get(parent, 0.0) + weight
                for sibling in (names[term, others | {(category, level)}] for level in met & kept):
                    found[sibling] = found.get(sibling, 0.0) - weight
    return found
