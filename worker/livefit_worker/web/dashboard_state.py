"""What the dashboard knows. A feed writes to it and the API reads it, each under its lock."""

import itertools
import threading
import time
from collections.abc import Mapping
from typing import Any

from livefit.engine import Engine
from livefit.errors import LivefitError
from livefit.options import FitRequest
from livefit.parts import Key
from livefit.report.documents import Fit
from livefit.results import Prediction
from livefit_worker.web.activity import Activity
from livefit_worker.web.history import History
from livefit_worker.web.payloads import Listed, Status, View

FOLLOWED_KEYS = 200
"""So many models have a history before anyone looks at them."""
FITS_PER_S = 100
"""The most that is spent on those."""


class UnknownKeyError(LivefitError):
    """A request names a model that does not exist."""


class DashboardState:
    """The models, their history and the recent activity that the API serves."""

    def __init__(self, name: str, engine: Engine, is_keyed: bool) -> None:
        self.lock = threading.RLock()
        self.version = 0
        self.finished = False
        self.problem: str | None = None
        self._name, self._recorded = name, 0.0
        self.restart(engine, is_keyed)

    def restart(self, engine: Engine, is_keyed: bool) -> None:
        with self.lock:
            self.engine, self._is_keyed = engine, is_keyed
            self.activity, self._history = Activity(), History()
            self.version += 1

    def note_change(self) -> None:
        with self.lock:
            self.version += 1
            keys = list(itertools.islice(self.engine, FOLLOWED_KEYS))
            if self.finished or time.monotonic() - self._recorded >= len(keys) / FITS_PER_S:
                self._recorded = time.monotonic()
                for fit in self.engine.fits(keys):
                    self._history.record(fit)

    def status(self) -> Status:
        with self.lock:
            activity = self.activity
            return Status(
                name=self._name,
                formula=self.engine.options.formula,
                features=self.engine.design.formula.features,
                is_keyed=self._is_keyed,
                models=len(self.engine),
                learnt=activity.learnt,
                rejected=activity.rejected,
                reasons=activity.reasons(),
                rows_per_s=activity.rows_per_s,
                lag=activity.lag,
                idle_s=activity.idle_s,
                finished=self.finished,
                problem=self.problem,
            )

    def worst(self, search: str, limit: int) -> list[Listed]:
        with self.lock:
            return [Listed(**row) for row in self.engine.worst(search, limit)]

    def keys(self) -> list[Key]:
        with self.lock:
            return self.engine.keys()

    def fits(self, keys: list[Key]) -> list[Fit]:
        """Of those that still exist."""
        with self.lock:
            return self.engine.fits(key for key in keys if key in self.engine)

    def refit(self, key: Key, covariance: bool = False) -> Fit:
        with self.lock:
            return self.engine.fits(
                [self._known(key)], FitRequest(sums=True, covariance=covariance)
            )[0]

    def predict(self, key: Key, row: Mapping[str, Any]) -> Prediction:
        with self.lock:
            return self.engine.predict(self._known(key), row)

    def view(self, key: Key, after: int | None) -> View:
        """With the history past this many rows learnt. A keyed pipeline's default is its first."""
        with self.lock:
            key = next(iter(self.engine), None) if key is None or not self._is_keyed else key
            if key not in self.engine or not (fit := self.refit(key)).learnt:
                return View(model=None)
            self._history.record(fit)
            since = after if after is not None and after <= fit.learnt else None
            return View(
                model=fit,
                equation=fit.equation,
                history=[p for p in self._history.of(key) if p.learnt > (since or 0)],
                is_first=since is None,
                predictions=self.activity.predictions_of(key),
            )

    def _known(self, key: Key) -> Key:
        if key not in self.engine:
            raise UnknownKeyError(f"no model has the key {key!r}")
        return key
