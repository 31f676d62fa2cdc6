"""Models' pasts, in bounded memory."""

from collections import OrderedDict

from livefit.parts import Key
from livefit.report.documents import Fit
from livefit_worker.web.payloads import Point

MAX_KEYS = 250
MAX_POINTS = 200
MAX_TERMS = 12


class History:
    """Keeps points of each model's past. When they fill up, every other one goes."""

    def __init__(self) -> None:
        self._points: OrderedDict[Key, list[Point]] = OrderedDict()

    def of(self, key: Key) -> list[Point]:
        return self._points.get(key, [])

    def record(self, fit: Fit) -> None:
        points = self._points.setdefault(fit.key, [])
        self._points.move_to_end(fit.key)
        if len(self._points) > MAX_KEYS:
            self._points.popitem(last=False)
        if points and fit.learnt < points[-1].learnt:  # it was reset, or expired
            points.clear()
        if not points or fit.learnt > points[-1].learnt:
            points.append(_point(fit))
        if len(points) > MAX_POINTS:
            step = (points[-1].learnt - points[0].learnt) / (MAX_POINTS // 2)
            points[1:] = {
                (point.learnt - points[0].learnt) // step: point for point in points[1:]
            }.values()


def _point(fit: Fit) -> Point:
    terms = fit.terms[:MAX_TERMS]
    learners = fit.learners
    return Point(
        learnt=fit.learnt,
        estimates={
            name: {term.name: coefficients.get(term.name) for term in terms}
            for name, learner in learners.items()
            for coefficients in [learner.coefficients]
        },
        bands={term.name: (term.lower, term.upper) for term in terms},
        rmse={name: learner.scores.recent.rmse for name, learner in learners.items()},
        baseline_rmse=fit.scores.recent.baseline_rmse,
        alarms=fit.drift.alarms,
    )
