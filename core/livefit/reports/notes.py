"""What a reader of a fit should know, in plain words."""

from collections.abc import Iterator

from livefit.reports.documents import Fit
from livefit.reports.tables import counted

FEW_DEGREES_OF_FREEDOM = 10
NOTABLE_AUTOCORRELATION = 0.3


def notes(fit: Fit) -> Iterator[str]:
    if fit.dof < FEW_DEGREES_OF_FREEDOM:
        yield f"Too few rows to be sure of much: {fit.dof:.3g} more than there are coefficients."
    if unknown := [term.name for term in fit.terms if term.estimate is None]:
        yield f"Not determined (constant, or collinear with earlier terms): {', '.join(unknown)}"
    if (fit.drift.autocorrelation or 0) > NOTABLE_AUTOCORRELATION:
        yield (
            f"The errors are autocorrelated ({fit.drift.autocorrelation:.2f}), so the standard "
            f"errors are too small. A term such as lag({fit.target}, 1) may help."
        )
    if fit.drift.active:
        side = "above" if fit.drift.direction == "high" else "below"
        yield (
            f"Drift: actual values have lately run {side} the predictions. "
            "A shorter half-life or window would follow them sooner."
        )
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
        yield "The last row is far in time from the others, and waits for the next to confirm it."
