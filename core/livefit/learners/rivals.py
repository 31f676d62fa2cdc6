"""A river model for each shard, fed the rows that the exact learner gets, one at a time."""

import json
import math
from typing import Any, cast

import numpy as np

from livefit.jit import Floats, Ints
from livefit.learners.river_models import MODELS, Features
from livefit.learning import scores
from livefit.learning.shards import BOOK
from livefit.learning.store import Store
from livefit.options import Options
from livefit.reports import predictions as out
from livefit.terms import rows


class Rival:
    """One shard's river model, and its scores on the rows that the exact model is scored on."""

    def __init__(self, name: str, options: Options, intercept: bool) -> None:
        self.model = MODELS[name](cast(dict[str, float], options.river), intercept)
        self.books = np.zeros(1, BOOK)
        self.features: list[str] = []  # those it has learnt; a level joins when it first comes
        self.has_learnt = self.has_failed = False

    def to_bytes(self) -> bytes:
        state = {
            "model": None if self.has_failed else self.model.state(),
            "book": self.books.view("<f8").tolist(),
            "features": self.features,
        }
        return json.dumps(state).encode()

    def restore(self, data: bytes) -> None:
        state = json.loads(data)
        self.books, self.features = np.array(state["book"], "<f8").view(BOOK), state["features"]
        self.has_learnt, self.has_failed = bool(self.books["targets"][0]), state["model"] is None
        if not self.has_failed:
            self.model.restore(state["model"])

    def predict_learn(self, x: Features, y: float, weight: float) -> float:
        """Once its numbers overflow, it predicts NaN for good."""
        try:
            prediction = math.nan if self.has_failed else self.model.predict(x)
            if math.isfinite(prediction) and weight:
                self.model.learn(x, y, weight)
        except (ArithmeticError, ValueError):
            prediction = math.nan
        self.has_failed |= bool(weight) and not math.isfinite(prediction)
        return prediction if math.isfinite(prediction) else math.nan


class RiverLearner:
    def __init__(self, store: Store, options: Options, name: str) -> None:
        self.name, self._store, self._options = name, store, options
        self._result = out.SIZE + options.rivals.index(name)
        scores.score_other(np.zeros(1, BOOK), 0.0, 0.0, False)  # so that loading it is not timed

    def rival(self, slot: int) -> Rival:
        """Loaded bytes become a model only when it is needed."""
        attached: dict[str, Any] = self._store.attached[slot]
        if not isinstance(saved := attached.get(self.name), Rival):
            attached[self.name] = Rival(self.name, self._options, self._store.rules.intercept)
            if saved is not None:
                attached[self.name].restore(saved)
        return cast(Rival, attached[self.name])

    def predict_learn(self, z: Floats, slots: Ints, results: Floats, learn: bool) -> None:
        layout = self._store.layout
        names = layout.names[1:-1]
        is_level = np.asarray((layout.ranks[:, 1:-1] >= 0).any(axis=0)).tolist()
        targets = z[:, 0, layout.width - 1]
        weights = np.where(np.isnan(targets) | (not learn), 0, z[:, *rows.WEIGHT])
        complete = np.flatnonzero(z[:, *rows.KIND] != rows.INCOMPLETE)
        columns = slots, z[:, 0, 1 : layout.width - 1], targets, weights
        predictions = []
        with np.errstate(all="ignore"):
            for slot, values, y, weight in zip(
                *(c[complete].tolist() for c in columns), strict=True
            ):
                rival, row = self.rival(slot), dict(zip(names, values, strict=True))
                has_learnt = rival.has_learnt
                rival.has_learnt |= bool(weight)
                if weight and len(rival.features) < len(names):
                    met = (
                        n for n, level in zip(names, is_level, strict=True) if row[n] or not level
                    )
                    rival.features = list(dict.fromkeys([*rival.features, *met]))
                prediction = rival.predict_learn({n: row[n] for n in rival.features}, y, weight)
                predictions.append(prediction if has_learnt else math.nan)
        results[self._result] = np.nan
        results[self._result, complete] = predictions

    def score(self, z: Floats, slots: Ints, results: Floats, published: Floats) -> None:
        actuals = results[out.ACTUAL]
        counts = (
            ~np.isnan(actuals) & (z[:, *rows.WEIGHT] > 0) & (z[:, *rows.KIND] != rows.INCOMPLETE)
        )
        columns = slots, actuals, published[self._result], published[out.STATUS] == out.OK
        for slot, *figures in zip(*(column[counts].tolist() for column in columns), strict=True):
            scores.score_other(self.rival(slot).books, *figures)
