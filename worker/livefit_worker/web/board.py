"""What the dashboard knows. A feed writes to it and the API reads it, each under its lock."""

import itertools
import threading
import time
from collections.abc import Mapping
from typing import Any

from livefit.errors import LivefitError
from livefit.learning.store import Key
from livefit.models import Models
from livefit.reports.documents import Fit
from livefit.reports.judging import ranking
from livefit.reports.predictions import Prediction
from livefit_worker.web.activity import Activity
from livefit_worker.web.history import History
from livefit_worker.web.schemas import Listed, Status, View

FOLLOWED_KEYS = 200
"""So many models have a history before anyone looks at them."""
FITS_PER_S = 100
"""The most that is spent on those."""


class UnknownKeyError(LivefitError):
    pass


class Board:
    def __init__(self, name: str, models: Models, is_keyed: bool) -> None:
        self.lock = threading.RLock()
        self.version = 0
        self.finished = False
        self.problem: str | None = None
        self._name, self._recorded = name, 0.0
        self.restart(models, is_keyed)

    def restart(self, models: Models, is_keyed: bool) -> None:
        with self.lock:
            self.models, self._is_keyed = models, is_keyed
            self.activity, self._history = Activity(), History()
            self.version += 1

    def note_change(self) -> None:
        with self.lock:
            self.version += 1
            keys = list(itertools.islice(self.models.store.leaders, FOLLOWED_KEYS))
            if self.finished or time.monotonic() - self._recorded >= len(keys) / FITS_PER_S:
                self._recorded = time.monotonic()
                for fit in self.models.fits(keys):
                    self._history.record(fit)

    def status(self) -> Status:
        with self.lock:
            activity = self.activity
            return Status(
                name=self._name,
                formula=self.models.options.formula,
                features=self.models.design.formula.features,
                is_keyed=self._is_keyed,
                models=len(self.models.store.leaders),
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
            return [Listed(**row) for row in ranking(self.models.store, search, limit)]

    def keys(self) -> list[Key]:
        with self.lock:
            return self.models.keys()

    def fits(self, keys: list[Key]) -> list[Fit]:
        """Of those that still exist."""
        with self.lock:
            return self.models.fits(key for key in keys if key in self.models.store.leaders)

    def refit(self, key: Key) -> Fit:
        with self.lock:
            return self.models.fits([self._known(key)], with_sums=True)[0]

    def predict(self, key: Key, row: Mapping[str, Any]) -> Prediction:
        with self.lock:
            return self.models.what_if(self._known(key), row)

    def view(self, key: Key, after: int | None) -> View:
        """With the history past this many rows learnt. A keyed pipeline's default is its first."""
        with self.lock:
            leaders = self.models.store.leaders
            key = next(iter(leaders), None) if key is None or not self._is_keyed else key
            if key not in leaders or not (fit := self.refit(key)).learnt:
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
        if key not in self.models.store.leaders:
            raise UnknownKeyError(f"no model has the key {key!r}")
        return key
