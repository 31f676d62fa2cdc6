"""What a reader of a fit should know, in plain words."""

from collections.abc import Iterator

from livefit.alarms import drift_in, gross_value, suspect_mark
from livefit.design.layout import Layout
from livefit.formula.expressions import Field, Lag, a_row_earlier, spell
from livefit.formula.terms import Formula, Term
from livefit.learn.panes import PANES
from livefit.options import Options
from livefit.report.documents import Fit
from livefit.text import counted

FEW_DEGREES_OF_FREEDOM = 10
NOTABLE_AUTOCORRELATION = 0.3


def notes(fit: Fit, layout: Layout, options: Options, has_panes: bool) -> Iterator[str]:
    if fit.dof < FEW_DEGREES_OF_FREEDOM:
        yield f"Too few rows to be sure of much: {fit.dof:.3g} more than there are coefficients."
    if unknown := [term.name for term in fit.terms if term.estimate is None]:
        yield f"Not determined (constant, or collinear with earlier terms): {', '.join(unknown)}"
    for category, (first, second) in layout.lookalikes.items():
        name = spell(category, quoted=False)
        yield f"{name} has the levels {first!r} and {second!r}, which are fitted apart."
    if (fit.drift.autocorrelation or 0) > NOTABLE_AUTOCORRELATION:
        effect = "which the standard errors allow for"
        effect = "so the standard errors are too small" if fit.inference == "classical" else effect
        yield (
            f"The errors are autocorrelated ({fit.drift.autocorrelation:.2f}), {effect}."
            + _lag_advice(layout.formula)
        )
    yield from _alarms(fit, options)
    for other in fit.compared:
        if other.diverged:
            yield f"{other.learner} has diverged: try a smaller --river lr, or scale the features."
        if other.shards > 1:
            yield (
                f"{other.learner} runs apart on each of {other.shards} partitions, and its "
                "coefficients are those of the largest."
            )
    if fit.wild_rows:
        yield f"Not learnt: {counted(fit.wild_rows, 'row')} with a wild timestamp."
    if fit.late_rows:
        yield f"Not learnt: {counted(fit.late_rows, 'row')} too old for the window or half-life."
    if fit.held_rows:
        yield f"Not learnt unless more follow: {counted(fit.held_rows, 'row')} far ahead in time."
    if has_panes:
        yield f"The window is summed by pane, so a row may stay 1/{PANES} of it longer."


def _alarms(fit: Fit, options: Options) -> Iterator[str]:
    drift, outliers = fit.drift, fit.outliers
    if drift.active:
        where = f" (seen at row {drift.row:,} of those learnt" if drift.row else ""
        where += f", {drift.time}" * bool(drift.time) + ")" * bool(where)
        yield (
            f"Drift: {drift_in(drift.term, drift.direction == 'high')}{where}. "
            f"A {'smaller pool, or a ' * bool(options.pool)}shorter half-life or window would "
            "follow that sooner."
        )
    if outliers.term and outliers.value is not None:
        which = "Outlier" if outliers.count == 1 else f"{outliers.count:,} outliers, the latest"
        problem = gross_value(outliers.term, outliers.value, options)
        yield f"{which} at row {outliers.row:,} of those learnt: {problem}."
    elif outliers.count:
        yield "One of the first rows had a gross value, so the fit leaves out the first twelve."
    for term, value in outliers.marks.items():
        yield f"Outliers: {suspect_mark(term, value)}."


def _lag_advice(formula: Formula) -> str:
    target = formula.target
    lagged = Term(tuple(map(a_row_earlier, target.factors)))
    if lagged in formula.terms or not all(isinstance(i, Field | Lag) for i in target.inputs):
        return ""
    return f" If rows come in one order with their targets, the term {lagged} may help."
