"""The exact learner."""

import weakref
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from livefit.jit import Floats, Ints
from livefit.learn import loop, scoring
from livefit.learn.rules import Rules
from livefit.learn.totals import Workspace, rederive
from livefit.options import EXACT
from livefit.state.store import Store


class ExactLearner:
    """Least squares on the store's own arrays."""

    name = EXACT

    def __init__(self, store: Store) -> None:
        self.store, self._layout = store, store.layout
        # Weak, so that a dropped model's memory does not wait for the cycle collector.
        store.on_relink = partial(ExactLearner._rederive, weakref.proxy(self))
        self._settings = Rules.of(store.options, store.layout), Workspace.of(store.layout.width)

    def settings(self) -> tuple[Rules, Workspace]:
        """What the kernels need beside the arrays, for the store's present layout."""
        if (layout := self.store.layout) is not self._layout:
            self._layout = layout
            self._settings = Rules.of(self.store.options, layout), Workspace.of(layout.width)
        return self._settings

    def predict_learn(self, z: Floats, slots: Ints, results: Floats, learn: bool) -> None:
        loop.predict_learn(self.store.arrays, *self.settings(), slots, z, learn, results)

    def score(self, z: Floats, slots: Ints, results: Floats, published: Floats) -> None:
        scoring.score(self.store.arrays.statistics, slots, z, published, results)

    def statistics(self, slots: Sequence[int]) -> np.ndarray:
        return self.store.arrays.statistics[list(slots)]

    def _rederive(self, slots: Iterable[int]) -> None:
        rules, work = self.settings()
        for slot in slots:
            rederive(self.store.arrays, rules, int(slot), work)
