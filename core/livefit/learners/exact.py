"""The exact learner."""

import math

from livefit.jit import Floats, Ints
from livefit.learning import loop, scores
from livefit.learning.store import NOBODY, Store


class ExactLearner:
    name = "exact"

    def __init__(self, store: Store) -> None:
        self._store = store
        self._has_window = math.isfinite(store.rules.window)

    def predict_learn(self, z: Floats, slots: Ints, results: Floats, learn: bool) -> None:
        store = self._store
        if self._has_window and learn:
            store.make_room(slots[slots != NOBODY])
        loop.predict_learn(store.shards, store.rules, store.work, slots, z, learn, results)

    def score(self, z: Floats, slots: Ints, results: Floats, published: Floats) -> None:
        scores.judge(self._store.shards.books, slots, z, published, results)
