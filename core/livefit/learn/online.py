"""A learner that keeps an online model for each shard, and feeds it one row at a time."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, cast

import numpy as np

from livefit import results as out
from livefit.design import rows
from livefit.jit import Floats, Ints
from livefit.learn import scoring
from livefit.state import fields
from livefit.state.arrays import FIGURES, STATISTICS, flat
from livefit.state.store import Store

Features = dict[Any, float]


class OnlineModel(Protocol):
    """A model in river's manner, whose state is plain data."""

    def predict(self, x: Features) -> float: ...
    def learn(self, x: Features, y: float, weight: float) -> None: ...
    def coefficients(self) -> Features: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...


class ShardModel:
    """One shard's model, and its scores on the rows that the exact model is scored on."""

    def __init__(self, model: OnlineModel) -> None:
        self.model, self.statistics = model, np.zeros(1, STATISTICS)
        self.features: list[str] = []  # those it has learnt; a level joins when it first comes
        self.has_learnt = self.has_failed = False

    def to_bytes(self) -> bytes:
        figures = zip(FIGURES, flat(self.statistics)[0].tolist(), strict=True)
        state = {
            "model": None if self.has_failed else self.model.state(),
            "statistics": {name: figure for name, figure in figures if figure},
            "features": self.features,
        }
        return json.dumps(state).encode()

    def restore(self, data: bytes) -> None:
        state = json.loads(data)
        unnamed = zip(fields.names(fields.HEAD_FIELDS, 0), state.get("book", ()), strict=False)
        figures = state.get("statistics", dict(unnamed))  # formats 1 and 2 have no names
        flat(self.statistics)[0] = [figures.get(name, 0.0) for name in FIGURES]
        self.features, self.has_learnt = state["features"], bool(figures.get("targets"))
        self.has_failed = state["model"] is None
        if not self.has_failed:
            self.model.restore(state["model"])

    def predict_learn(self, x: Features, y: float, weight: float) -> float:
        """Once its numbers overflow, it predicts NaN for good."""
        try:
            prediction = math.nan if self.has_failed else self.model.predict(x)
            if math.isfinite(prediction) and weight:
                self.model.learn(x, y, weight)
        except ArithmeticError, ValueError:
            prediction = math.nan
        self.has_failed |= bool(weight) and not math.isfinite(prediction)
        return prediction if math.isfinite(prediction) else math.nan


class OnlineLearner:
    """Makes an `AddedLearner` of any kind of online model."""

    def __init__(
        self,
        kind: Callable[[Mapping[Any, float], bool], OnlineModel],
        name: str,
        store: Store,
        row: int,
    ) -> None:
        self._kind, self.name, self._store, self._result = kind, name, store, row
        scoring.score_other(
            np.zeros(1, STATISTICS), 0.0, 0.0, False
        )  # so that loading is not timed

    def statistics(self, slots: Sequence[int]) -> np.ndarray:
        return np.concatenate([self._shard(slot).statistics for slot in slots])

    def coefficients(self, slot: int) -> Features | None:
        return None if (shard := self._shard(slot)).has_failed else shard.model.coefficients()

    def _shard(self, slot: int) -> ShardModel:
        """Loaded bytes become a model only when it is needed."""
        store, attached = self._store, self._store.attached[slot]
        if not isinstance(saved := attached.get(self.name), ShardModel):
            attached[self.name] = ShardModel(
                self._kind(store.options.river, store.layout.formula.intercept)
            )
            if saved is not None:
                attached[self.name].restore(saved)
        return cast(ShardModel, attached[self.name])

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
                shard, row = self._shard(slot), dict(zip(names, values, strict=True))
                has_learnt = shard.has_learnt
                shard.has_learnt |= bool(weight)
                if weight and len(shard.features) < len(names):
                    met = (
                        n for n, level in zip(names, is_level, strict=True) if row[n] or not level
                    )
                    shard.features = list(dict.fromkeys([*shard.features, *met]))
                prediction = shard.predict_learn({n: row[n] for n in shard.features}, y, weight)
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
            scoring.score_other(self._shard(slot).statistics, *figures)
