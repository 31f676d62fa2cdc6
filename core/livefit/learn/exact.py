"""The exact learner."""

import weakref
from collections.abc import Iterable, Sequence

import numpy as np

from livefit import results as out
from livefit.jit import Floats, Ints
from livefit.learn import loop, panes, window
from livefit.learn.assess import assess
from livefit.learn.pool import Pool
from livefit.learn.predict import new_diagnostics
from livefit.learn.rules import Rules
from livefit.learn.totals import Workspace, rederive
from livefit.learn.update import extend
from livefit.options import EXACT
from livefit.state.store import Listener, Store

PROMPT = np.empty(0, np.int64)
"""The origins of rows that bring their own labels."""


class ExactLearner(Listener):
    """Least squares on the store's own arrays."""

    name = EXACT

    def __init__(self, store: Store) -> None:
        self.store, self._layout = store, store.layout
        # Weak, so that a dropped model's memory does not wait for the cycle collector.
        store.listener = weakref.proxy(self)
        self.was_short = False
        """Whether the bound on memory has had a say in the latest rows."""
        self.pool, self._diagnostics = Pool(store) if store.options.pool else None, np.empty((0, 0))
        self._settings = Rules.of(store.options, store.layout), Workspace.of(store.layout.width)

    def settings(self) -> tuple[Rules, Workspace]:
        """What the kernels need beside the arrays, for the store's present layout."""
        if (layout := self.store.layout) is not self._layout:
            self._layout = layout
            self._settings = Rules.of(self.store.options, layout), Workspace.of(layout.width)
        if self.pool:
            self.pool.refresh(self._settings[1].prior)
        return self._settings

    def predict_learn(self, z: Floats, slots: Ints, results: Floats, learn: bool) -> None:
        """The intervals are the textbook's until the rows are assessed."""
        self.was_short, self._diagnostics = False, new_diagnostics(len(z), self.store.layout.width)
        ends = self.pool.stretches(z, slots, *self.settings()) if self.pool and learn else [len(z)]
        start = 0
        for end in ends:
            self._predict_learn(z[:end], slots, results, learn, start)
            start = end

    def assess(
        self, z: Floats, slots: Ints, results: Floats, learn: bool, published: Floats, origins: Ints
    ) -> None:
        """Calibrate and score the rows that were just predicted: see `livefit.learn.assess`."""
        model = self.store.arrays, self.settings()[0], self.store.pool_calibration
        assess(*model, slots, z, self._diagnostics, learn, results, published, origins)

    def _predict_learn(
        self, z: Floats, slots: Ints, results: Floats, learn: bool, done: int
    ) -> None:
        store, (rules, work), is_full = self.store, self.settings(), False
        while (
            done := loop.predict_learn(
                store.arrays,
                rules,
                work,
                slots,
                z,
                learn,
                results,
                self._diagnostics,
                done,
                is_full,
            )
        ) < len(z):
            slot, arrays = int(slots[done]), store.arrays
            rows = arrays.statistics[arrays.metadata["leader"][slot]]["whole"]["n"]
            is_tight = is_full or store.spare_bytes < store.max_bytes * panes.SPARE_SHARE
            if (is_tight or rows > panes.EXACT_ROWS) and panes.can_sum(arrays, rules, slot):
                panes.sum_up(arrays, rules, slot, work)
                self.relink([slot])
                self.was_short |= is_tight
            else:
                is_full = not store.make_room(slot, window.wanted_size(arrays, rules, slot))
                self.was_short |= is_full

    def statistics(self, slots: Sequence[int]) -> np.ndarray:
        return self.store.arrays.statistics[list(slots)]

    def extend(self, slots: Ints, since: Ints) -> None:
        if self.store.options.window and self.store.options.forgets_by_time:
            rules, work = self.settings()
            extend(self.store.arrays, rules, slots, since, work)

    def learn(self, z: Floats, slots: Ints) -> None:
        self.predict_learn(z, slots, np.empty((out.SIZE, len(z))), learn=True)

    def relink(self, slots: Iterable[int]) -> None:
        rules, work = self.settings()
        for slot in slots:
            rederive(self.store.arrays, rules, int(slot), work)
