"""Many models of one formula, and their learners."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from livefit.errors import LivefitError
from livefit.jit import Floats, Ints
from livefit.learners.exact import ExactLearner
from livefit.learners.protocol import Learner
from livefit.learning import saving
from livefit.learning.routing import Router
from livefit.learning.store import Key, Store
from livefit.options import Options
from livefit.reports import comparing, inference, predictions
from livefit.reports.documents import Fit, Scores
from livefit.reports.judging import scores_of
from livefit.reports.notes import notes
from livefit.terms import lags
from livefit.terms.design import Design
from livefit.terms.time_units import all_unix
from livefit.terms.values import Faults, flattened

if TYPE_CHECKING:
    from livefit.learners.rivals import RiverLearner


class Models:
    """A model for each key. A model is the sum of its shards, one for each partition that feeds it.

    A row is learnt into its own shard, and predicted from the whole model.
    """

    def __init__(self, options: Options, timer: Callable[[], float] = float) -> None:
        """With a `timer`, such as `time.perf_counter`, `seconds` adds up each learner's time."""
        if options.needs_time and not options.time:
            raise LivefitError("a span of time needs the rows' times: name their field with --time")
        self.options, self.design = options, Design(options)
        self.time_units = self.design.inputs.time_units
        self.store = Store(options, self.design.layout)
        self.router = Router(options, self.design.inputs, self.store)
        self._lags = lags.lag_table(self.design.inputs.sources)
        self.has_lags = bool(len(self._lags))
        self._rivals: list[RiverLearner] = []
        if options.rivals:
            from livefit.learners import rivals  # importing river takes most of a second

            self._rivals = [rivals.RiverLearner(self.store, options, n) for n in options.rivals]
        self.learners: list[Learner] = [ExactLearner(self.store), *self._rivals]
        self._publisher_row = 0 if options.learner == "exact" else predictions.SIZE
        self._timer, self.seconds = timer, {learner.name: 0.0 for learner in self.learners}
        if self._rivals:
            # Learners' times are compared, and loading a kernel is no part of them.
            self.predict_learn(self.store.shards.windows, np.empty(0, np.int64))
            self.seconds = dict.fromkeys(self.seconds, 0.0)

    @property
    def takes_plain_rows(self) -> bool:
        return self.design.inputs.are_plain and not (self._rivals or self.design.formula.has_dot)

    def expand(
        self,
        values: Floats,
        texts: list[str],
        slots: Ints,
        refused: Faults,
        learn: bool = True,
        shifts: bool = True,
    ) -> tuple[Floats, Faults]:
        """From values (`Inputs.read`) to rows. If it `shifts`, lag histories move on."""
        if self.has_lags and shifts:
            self.shift_lags(values, slots)
        if refused:
            values[:, list(refused)] = np.nan
        z, faults = self.design.rows(values, texts, learn)
        self.store.adopt(self.design.layout)
        return z, faults | refused

    def predict_learn(
        self,
        z: Floats,
        slots: Ints,
        learn: bool = True,
        published: Callable[[Floats], Floats] | None = None,
    ) -> Floats:
        results = self.new_results(len(z))
        for learner in self.learners:
            started = self._timer()
            learner.predict_learn(z, slots, results, learn)
            self.seconds[learner.name] += self._timer() - started
        if learn:
            scored = np.ascontiguousarray(published(results)) if published else results
            for learner in self.learners:
                learner.score(z, slots, results, scored)
        if self._publisher_row:
            predictions.publish_other(results, self._publisher_row, self.options.min_rows)
        return results

    def shift_lags(self, values: Floats, slots: Ints) -> None:
        lags.shift(values, self._lags, slots, self.store.shards.histories)
        self.store.shards.desks["changed"][slots] = True

    def new_results(self, count: int) -> Floats:
        return np.empty((predictions.SIZE + len(self.learners) - 1, count))

    def what_if(self, key: Key, row: Mapping[str, Any]) -> predictions.Prediction:
        """Predict one row from a key's model, and change nothing."""
        slot, faults = self.store.leaders[key], Faults()
        columns = {name: [cell] for name, cell in flattened(row).items()}
        undo = self.checkpoint(slot)
        values, texts = self.design.inputs.read(columns, 1, faults, learn=False)
        z, found = self.expand(values, texts, np.array([slot]), {}, learn=False)
        undo()
        if faults := found | faults:
            raise LivefitError(faults[0])
        return predictions.as_prediction(self.predict_learn(z, np.array([slot]), learn=False).data)

    def checkpoint(self, slot: int) -> Callable[[], None]:
        """A function that undoes what reading and `expand` do for this slot."""
        shards, layout = self.store.shards, self.store.layout
        history, units = shards.histories[slot].copy(), dict(self.time_units.settled)

        def undo() -> None:
            shards.histories[slot], self.time_units.settled = history, units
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
        return [self._with_rivals(fit) for fit in inference.fits(self.store, list(keys), with_sums)]

    def _with_rivals(self, fit: Fit) -> Fit:
        for learner in self._rivals:
            shards = list(map(learner.rival, self.store.ring(self.store.leaders[fit.key])))
            fit.compared.append(comparing.compared(learner.name, shards, self.store.layout, fit))
        fit.notes += notes(fit, self.store.layout)
        return comparing.published_by(fit, self.options.learner) if self._publisher_row else fit

    def overall_scores(self) -> dict[str, Scores]:
        """Of all models together, by learner."""
        slots = [slot for slots in self.store.slots.values() for slot in slots.values()]
        books = {"exact": self.store.shards.books[slots]} | {
            learner.name: np.concatenate([learner.rival(slot).books for slot in slots])
            for learner in self._rivals
        }
        return {name: scores_of(found) for name, found in books.items()}

    def take_changes(self, partition: int) -> Iterator[saving.Changes]:
        """The saved parts that have changed since the last call, in the order to store them."""
        if removals := self.router.removals.pop(partition, None):
            yield removals
        yield from saving.take_changes(self.store, partition)

    def parts(self, partition: int) -> Iterator[saving.Parts]:
        groups = saving.in_groups(self.store.slots_in(partition))
        return (saving.parts_of(self.store, slots) for slots in groups)

    def load(self, parts: saving.Parts, partition: int = 0) -> None:
        saving.load(self.store, self.design, parts, partition)
        if not self.time_units.are_stored and self.store.shards.books["own"]["learnt"].any():
            self.time_units.adopt(all_unix(self.options.time_fields))
