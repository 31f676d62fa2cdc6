"""Many models of one formula: the step from a batch of fields to predictions."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from livefit.errors import LivefitError
from livefit.jit import Floats, Ints
from livefit.learning import loop, saving
from livefit.learning.routing import Router
from livefit.learning.store import NOBODY, Key, Store
from livefit.options import Options
from livefit.reports import inference, predictions
from livefit.reports.documents import Fit
from livefit.terms import lags
from livefit.terms.design import Design
from livefit.terms.values import Faults


class Step(NamedTuple):
    """Every row of a batch is either accepted, with one result, or a fault."""

    accepted: Ints
    results: Floats  # see livefit.reports.predictions
    faults: Faults


class Models:
    """A model for each key. A model is the sum of its shards, one for each partition that feeds it.

    A row is learnt into its own shard, and predicted from the whole model.
    """

    def __init__(self, options: Options) -> None:
        if options.needs_time and not options.time:
            raise LivefitError("a span of time needs the rows' times: name their field with --time")
        self.options, self.design = options, Design(options)
        self.store = Store(options, self.design.layout)
        self.router = Router(options, self.design.inputs, self.store)
        self._lags = lags.lag_table(self.design.inputs.sources)
        self._has_lags, self._has_window = bool(len(self._lags)), bool(options.window)

    def step(
        self,
        columns: Mapping[str, Any],
        count: int,
        faults: Faults,
        keys: list[Key] | None = None,
        partition: int = 0,
    ) -> Step:
        """Predict each row that is not among the `faults`, then learn it."""
        faults = dict(faults)
        values, texts = self.design.inputs.read(columns, count, faults)
        rows, results, done = np.arange(count), np.empty((predictions.SIZE, count)), 0
        if faults:
            rows = np.delete(rows, list(faults))
            values, keys = values[:, rows], keys and [keys[row] for row in rows.tolist()]
        for start, end, tick in self.router.chunks(values, partition):
            chunk = np.ascontiguousarray(values[:, start:end])
            slots, refused = self.router.slots(chunk, keys and keys[start:end], partition, tick)
            z, bad = self.expand(chunk, texts, slots, refused)
            if bad:
                z, slots = np.delete(z, list(bad), 0), np.delete(slots, list(bad))
                faults |= {int(rows[start + row]): reason for row, reason in bad.items()}
            self.predict_learn(z, slots, results, done)
            done += len(z)
        accepted = np.delete(np.arange(count), list(faults)) if faults else rows
        return Step(accepted, results[:, :done], dict(sorted(faults.items())))

    def expand(
        self, values: Floats, texts: list[str], slots: Ints, refused: Faults, learn: bool = True
    ) -> tuple[Floats, Faults]:
        """From values (`Inputs.read`) to rows. This moves the slots' lag histories on."""
        if self._has_lags:
            lags.shift(values, self._lags, slots, self.store.shards.histories)
            self.store.shards.desks["changed"][slots] = True
        if refused:
            values[:, list(refused)] = np.nan
        z, faults = self.design.rows(values, texts, learn)
        self.store.adopt(self.design.layout)
        return z, faults | refused

    def predict_learn(
        self, z: Floats, slots: Ints, results: Floats, first: int = 0, learn: bool = True
    ) -> None:
        store = self.store
        if self._has_window and learn:
            store.make_room(slots[slots != NOBODY])
        loop.predict_learn(store.shards, store.rules, store.work, slots, z, learn, results, first)

    def checkpoint(self, slot: int) -> Callable[[], None]:
        """A function that undoes what `expand` does for this slot."""
        shards, layout = self.store.shards, self.store.layout
        history = shards.histories[slot].copy()

        def undo() -> None:
            shards.histories[slot] = history
            if layout is not self.store.layout:
                self.design.use(layout)
                self.store.revert(shards, layout)

        return undo

    def keys(self, partition: int | None = None) -> list[Key]:
        """The keys that have learnt a row, from one partition or any, in order of arrival."""
        store = self.store
        slots = store.leaders if partition is None else store.slots[partition]
        has_learnt = store.shards.books["whole"]["learnt"][store.shards.desks["leader"]] > 0
        return list(itertools.compress(slots, has_learnt[list(slots.values())]))

    def has_shard(self, key: Key, partition: int) -> bool:
        return key in self.store.slots[partition]

    def rows_learnt(self, partition: int) -> int:
        return int(self.store.shards.books["own"]["learnt"][self.store.slots_in(partition)].sum())

    def fits(self, keys: Iterable[Key], with_sums: bool = False) -> list[Fit]:
        """Refit now."""
        return inference.fits(self.store, self.options, list(keys), with_sums)

    def take_changes(self, partition: int) -> saving.Changes:
        """The saved parts that have changed since the last call."""
        return self.router.removals.pop(partition, {}) | saving.take_changes(self.store, partition)

    def load(self, parts: saving.Parts, partition: int = 0) -> None:
        saving.load(self.store, self.design, parts, partition)
