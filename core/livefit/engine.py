"""The one driver of read → expand → learn, for the library, files and Kafka alike."""

import contextlib
import itertools
import math
import pkgutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from livefit import memory
from livefit import results as out
from livefit.design import lags, rows
from livefit.design.matrix import Design
from livefit.design.time_units import TimeUnits
from livefit.design.values import Rejects, flattened
from livefit.errors import Circumstance, LivefitError
from livefit.jit import Floats, Ints
from livefit.join.join import Arrivals, Join, Settled
from livefit.learn.exact import ExactLearner
from livefit.learn.learner import AddedLearner, Learner
from livefit.options import EXACT, LEARNERS, Options
from livefit.parts import UNPLACED, Key
from livefit.report import comparison, inference
from livefit.report.documents import Fit, Scores
from livefit.report.notes import notes
from livefit.report.scores import ranking, scores_of
from livefit.state import expiry, windows
from livefit.state.partition import Partition
from livefit.state.routing import CHUNK_ROWS, KEYED_CHUNK_ROWS, Router
from livefit.state.store import NOBODY, Store
from livefit.step import Published, Step

__all__ = ["Arrivals", "Engine", "Join", "Partition", "Settled"]


class Engine:
    """A model for each key. A model is the sum of its shards, one for each partition that feeds it.

    A row is learnt into its own shard, and predicted from the whole model.
    """

    def __init__(self, options: Options, timer: Callable[[], float] = float) -> None:
        """With a `timer`, such as `time.perf_counter`, `seconds` adds up each learner's time."""
        if options.needs_time and not options.time:
            raise LivefitError("a span of time needs the rows' times: name their field with --time")
        self.options, self.design = options, Design(options)
        self.store = store = Store(options, self.design.layout)
        self.exact, self._router = ExactLearner(store), Router(self.design.inputs, store)
        self._added: list[AddedLearner] = [  # imported only now, since river takes most of a second
            pkgutil.resolve_name(LEARNERS[name])(name, store, row)
            for row, name in enumerate(options.added_learners, out.SIZE)
        ]
        self._learners: list[Learner] = [self.exact, *self._added]
        self._lags = lags.lag_table(self.design.inputs.sources)
        self._partitions: dict[int, Partition] = {}
        self._timer, self.seconds = timer, {learner.name: 0.0 for learner in self._learners}
        if self._added:  # Learners' times are compared, and loading a kernel is no part of them.
            self._predict_learn(store.arrays.windows, np.empty(0, np.int64), True, None)
            self.seconds = dict.fromkeys(self.seconds, 0.0)

    def __len__(self) -> int:
        return len(self.store.leaders)

    def __contains__(self, key: Key) -> bool:
        return key in self.store.leaders

    def __iter__(self) -> Iterator[Key]:
        return iter(self.store.leaders)

    @property
    def time_units(self) -> TimeUnits:
        return self.design.inputs.time_units

    @property
    def memory_share(self) -> float:
        """How much of their bound the models take."""
        return self.store.bytes_used / self.store.max_bytes

    def partition(self, number: int) -> Partition:
        if number not in self._partitions:
            self._partitions[number] = Partition(self.store, self.design, number)
        return self._partitions[number]

    def keep_only(self, partitions: Collection[int]) -> None:
        """Forget all other partitions, and free their memory."""
        self.store.keep_only(partitions)
        self._partitions = {n: kept for n, kept in self._partitions.items() if n in partitions}

    @contextlib.contextmanager
    def relearning(self, partition: int, time_units: Mapping[str, str]) -> Iterator[None]:
        """Take rows as they were taken before: in these units, apart, and past any limit."""
        inputs, usual = self.design.inputs, self.time_units
        inputs.time_units = TimeUnits({})
        inputs.time_units.adopt(time_units)
        with self.store.isolated(partition):
            yield
        inputs.time_units = usual

    def step(
        self,
        columns: Mapping[str, Any],
        count: int,
        rejects: Rejects | None = None,
        keys: pl.Series | None = None,
        partition: int = 0,
        others_watermark: float = math.inf,
        learn: bool = True,
        is_atomic: bool = False,
    ) -> Step:
        """Predict each row that is not among the `rejects`, then learn it.

        An atomic step learns no row unless it can learn all. Keys expire only up to the
        watermark of the other partitions.
        """
        rejects, inputs = dict(rejects or {}), self.design.inputs
        values, texts = inputs.read(columns, count, rejects, learn)
        lacking = {} if is_atomic else inputs.lacking(values, rejects)
        step = self._drive(
            partition, others_watermark, values, texts, keys, None, rejects, learn, is_atomic
        )
        step.lacking = lacking
        return step

    def new_join(self, wait_s: float, max_pending: int) -> Join:
        return Join(self.design, len(self.new_results(0)), wait_s, max_pending)

    def step_joined(
        self,
        join: Join,
        features: Arrivals,
        keys: pl.Series,
        labels: Arrivals,
        partition: int,
        others_watermark: float = math.inf,
    ) -> tuple[Step, Settled]:
        """Predict each row at once, and learn it when its label comes.

        A row's lags and levels are fixed now, so that one without room is rejected whole.
        """
        inputs, rejects = self.design.inputs, features.rejects
        values, texts = inputs.read(features.columns, len(keys), rejects, awaits_label=True)
        sound, lacking = (
            np.delete(np.arange(len(keys)), list(rejects)),
            inputs.lacking(values, rejects),
        )
        fixed, refused = values.take(sound, axis=1), Rejects()
        if len(self._lags):
            slots, refused = self._router.slots(fixed, keys[sound], partition)
            self._shift_lags(fixed, slots)
            values[:, sound] = fixed
        refused = self._expand(fixed, texts, refused, learn=True, awaits_label=True)[1]
        rejects |= {int(sound[row]): reason for row, reason in refused.items()}
        drive = partial(self._drive, partition, others_watermark)
        step, settled = join.step(features, values, texts, keys, labels, drive)
        step.lacking, step.is_repeatable = lacking, False
        return step, settled

    def predict(self, key: Key, row: Mapping[str, Any]) -> out.Prediction:
        """Predict one row from a key's model, and change nothing."""
        columns = {name: [cell] for name, cell in flattened(row).items()}
        slot, keys = self.store.leaders[key], pl.Series([key], dtype=pl.String)
        undo, partition = self.savepoint(slot), self.store.arrays.metadata["partition"][slot]
        step = self.step(columns, 1, {}, keys, int(partition), learn=False, is_atomic=True)
        undo()
        if step.rejects:
            raise LivefitError(step.rejects[0])
        return out.as_prediction(step.results.data)

    def savepoint(self, slot: int) -> Callable[[], None]:
        """A function that undoes the steps for this slot that have learnt nothing."""
        undo_store, units = self.store.savepoint(slot), dict(self.time_units.settled)

        def undo() -> None:
            undo_store()
            self.time_units.settled = units
            if self.design.layout is not self.store.layout:
                self.design.use(self.store.layout)

        return undo

    def new_results(self, count: int) -> Floats:
        return np.empty((out.SIZE + len(self._added), count))

    def keys(self) -> list[Key]:
        """The keys that have learnt a row, in order of arrival."""
        leaders, learnt = self.store.leaders, self.store.arrays.statistics["whole"]["learnt"]
        return list(itertools.compress(leaders, learnt[list(leaders.values())] > 0))

    def fits(
        self, keys: Iterable[Key], with_sums: bool = False, level: float | None = None
    ) -> list[Fit]:
        """Refit these models now."""
        store, publisher = self.store, self.options.learner
        fits = inference.fits(self.exact, list(keys), with_sums, level or self.options.level)
        for fit in fits:
            for learner in self._added:
                slots = store.ring(store.leaders[fit.key])
                fit.compared.append(comparison.compared(learner, slots, store.layout, fit))
            fit.notes += notes(fit, store.layout)
        return fits if publisher == EXACT else [comparison.published_by(f, publisher) for f in fits]

    def overall_scores(self) -> dict[str, Scores]:
        """The scores of all models together, by learner."""
        slots = [slot for slots in self.store.slots.values() for slot in slots.values()]
        return {learner.name: scores_of(learner.statistics(slots)) for learner in self._learners}

    def worst(self, search: str, limit: int) -> list[dict[str, Any]]:
        return ranking(self.store, search, limit)

    def take_unpublished(self, most: int) -> list[Key]:
        """The keys of shards that have changed since they were last taken, each in its turn."""
        return self.store.take_unpublished(most)

    def _drive(
        self,
        number: int,
        others_watermark: float,
        values: Floats,
        texts: list[str],
        keys: pl.Series | None,
        published: Published | None,
        rejects: Rejects | None = None,
        learn: bool = True,
        is_atomic: bool = False,
    ) -> Step:
        """The step, from values on. Those that were `published` have their lags already."""
        store, partition, count, done = self.store, self.partition(number), values.shape[1], 0
        step = Step(sound := np.arange(count), self.new_results(count), rejects or {})
        if step.rejects:
            sound = np.delete(sound, list(step.rejects))
            values, keys = values.take(sound, axis=1), None if keys is None else keys[sound]
        layout, unplaced = store.layout, len(store.slots[UNPLACED])
        size = max(count, 1) if is_atomic else CHUNK_ROWS if keys is None else KEYED_CHUNK_ROWS
        for start, end, tick in self._router.chunks(values, partition if learn else None, size):
            # 1. Find each row's shard.
            chunk, indexes = np.ascontiguousarray(values[:, start:end]), sound[start:end]
            expiry.advance(store, partition, tick, others_watermark)
            some_keys = None if keys is None else keys[start:end]
            slots, refused = self._router.slots(chunk, some_keys, number, tick, learn)
            # 2. Expand the values to the columns of the design matrix.
            if len(self._lags) and not published:
                self._shift_lags(chunk, slots)
            z, refused = self._expand(chunk, texts, refused, learn)
            z, slots, indexes = _reject(step, refused, z, slots, indexes)
            is_short = False
            if learn and self.options.window and not (is_atomic and step.rejects):
                is_short = not windows.make_room(store, slots[slots != NOBODY])
            if is_atomic and (step.rejects or (is_short and count > 1)):
                step.rejects = step.rejects or {0: self._shortage("window space")}
                return step
            # 3. Predict, learn and score.
            kinds = z[:, *rows.KIND].copy() if is_short else None
            results = self._predict_learn(
                z, slots, learn, published and partial(published, indexes)
            )
            if is_short:
                crowded = np.flatnonzero(z[:, *rows.KIND] != kinds).tolist()
                refused = dict.fromkeys(crowded, self._shortage("window space"))
                z, slots, indexes = _reject(step, refused, z, slots, indexes)
                results = np.delete(results, crowded, axis=1)
            if is_atomic:
                step.results = results
                return step
            # 4. Count.
            step.results[:, done : (done := done + len(z))] = results
            step.count(results, z[:, *rows.WEIGHT], slots, store.keys, bool(published))
            step.is_repeatable &= not len(store.shared(slots))
        step.is_repeatable &= layout is store.layout and unplaced == len(store.slots[UNPLACED])
        if step.rejects:
            step.rejects = dict(sorted(step.rejects.items()))
            step.accepted = np.delete(step.accepted, list(step.rejects))
            step.is_repeatable &= not any(
                isinstance(r, Circumstance) for r in step.rejects.values()
            )
        step.results = step.results[:, :done]
        return step

    def _shift_lags(self, values: Floats, slots: Ints) -> None:
        lags.shift(values, self._lags, slots, self.store.arrays.histories)
        self.store.arrays.metadata["changed"][slots] = True

    def _expand(
        self,
        values: Floats,
        texts: list[str],
        refused: Rejects,
        learn: bool,
        awaits_label: bool = False,
    ) -> tuple[Floats, Rejects]:
        if refused:
            values[:, list(refused)] = np.nan
        room = self._room_for_columns if self.store.is_limited else None
        z, rejects = self.design.rows(values, texts, learn, awaits_label, room)
        self.store.adopt(self.design.layout)
        return z, rejects | refused

    def _room_for_columns(self, width: int) -> str | None:
        """A new level widens every model, and the old arrays last until the new are filled."""
        fits = self.store.bytes_with(width) <= self.store.spare_bytes
        return None if fits else self._shortage("a new level")

    def _shortage(self, need: str) -> str:
        return memory.shortage(self.store.max_bytes, need)

    def _predict_learn(
        self, z: Floats, slots: Ints, learn: bool, published: Callable[[Floats], Floats] | None
    ) -> Floats:
        results = self.new_results(len(z))
        for learner in self._learners:
            started = self._timer()
            learner.predict_learn(z, slots, results, learn)
            self.seconds[learner.name] += self._timer() - started
        if learn:
            scored = np.ascontiguousarray(published(results)) if published else results
            for learner in self._learners:
                learner.score(z, slots, results, scored)
        if self.options.learner != EXACT:
            out.publish_other(results, out.SIZE, self.options.min_rows)
        return results


def _reject(
    step: Step, refused: Rejects, z: Floats, slots: Ints, indexes: Ints
) -> tuple[Floats, Ints, Ints]:
    """Note some rows of a chunk as rejects, and return the chunk without them."""
    if not refused:
        return z, slots, indexes
    step.rejects |= {int(indexes[row]): reason for row, reason in refused.items()}
    kept = np.delete(np.arange(len(z)), list(refused))
    return z[kept], slots[kept], indexes[kept]
