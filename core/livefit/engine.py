"""The one driver of read → expand → learn, for the library, files and Kafka alike."""

import contextlib
import itertools
import math
import pkgutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from livefit import memory
from livefit import results as out
from livefit.alarms import Alarm, alarms_in
from livefit.design import lags, rows
from livefit.design.inputs import TIME
from livefit.design.matrix import Design
from livefit.design.time_units import TimeUnits
from livefit.design.values import Rejects, flattened
from livefit.errors import Circumstance, LivefitError
from livefit.jit import Floats, Ints
from livefit.join.join import Arrivals, Finish, Join, Settled
from livefit.learn import panes
from livefit.learn.clock import PUNCTUAL_S
from livefit.learn.exact import PROMPT, ExactLearner
from livefit.learn.learner import AddedLearner, Learner
from livefit.options import EXACT, LEARNERS, FitRequest, Options
from livefit.parts import STAND_IN, UNPLACED, Key
from livefit.report import comparison, inference
from livefit.report.documents import Fit, Scores
from livefit.report.notes import notes
from livefit.report.scores import ranking, scores_of
from livefit.state import expiry
from livefit.state.partition import Partition
from livefit.state.routing import CHUNK_ROWS, KEYED_CHUNK_ROWS, Router
from livefit.state.store import Store
from livefit.step import Merged, Part, Step

__all__ = ["Arrivals", "Engine", "Join", "Part", "Partition", "Settled"]


class Engine:
    """A model for each key. A model is the sum of its shards, at most one for each partition.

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
            self._predict_learn(store.arrays.windows, np.empty(0, np.int64), True)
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

    def memory_share_with(self, shards: int, rows: int) -> float:
        """At most what that would be with so many more shards, and rows in any windows."""
        store = self.store
        in_windows = 2 * rows * store.format.row_bytes if self.options.window else 0
        return (store.bytes_used + shards * store.slot_bytes + in_windows) / store.max_bytes

    def effective_rows(self) -> Floats:
        """For each model, how many rows of equal weight it is worth."""
        leaders = np.fromiter(self.store.leaders.values(), np.int64, len(self))
        whole = self.store.arrays.statistics["whole"][leaders]
        return np.asarray(whole["mass"] ** 2 / np.where(whole["mass2"] > 0, whole["mass2"], np.inf))

    def partition(self, number: int) -> Partition:
        if number not in self._partitions:
            self._partitions[number] = Partition(self.store, self.design, number)
        return self._partitions[number]

    def keep_only(self, partitions: Collection[int]) -> None:
        """Forget all other partitions, and free their memory."""
        self.store.keep_only(partitions)
        self._partitions = {n: kept for n, kept in self._partitions.items() if n in partitions}

    def drop_stand_ins(self) -> list[Key]:
        """Returns the keys that had one."""
        keys = list(self.store.slots[STAND_IN])
        self.store.drop(STAND_IN)
        return keys

    @contextlib.contextmanager
    def relearning(self, partition: int, time_units: Mapping[str, str]) -> Iterator[None]:
        """Take rows as they were taken before: in these units, apart, and past any limit."""
        inputs, usual = self.design.inputs, self.time_units
        inputs.time_units = TimeUnits({})
        inputs.time_units.adopt(time_units)
        with self.store.isolated(partition):
            yield
        inputs.time_units = usual

    def hide(self, partitions: set[int]) -> list[Key]:
        """Predict without these partitions' shards, which are ahead. Returns the keys affected."""
        if partitions == self.store.hidden:
            return []
        return [self.store.keys[slot] for slot in self.store.hide(partitions).tolist()]

    def step(
        self,
        columns: Mapping[str, Any],
        count: int,
        rejects: Rejects | None = None,
        keys: pl.Series | None = None,
        partition: int = 0,
        learn: bool = True,
        is_atomic: bool = False,
    ) -> Step:
        """Read one batch and drive it."""
        part = self.read(columns, count, dict(rejects or {}), keys, partition, learn, is_atomic)
        return self.drive([part], learn, is_atomic)[0]

    def read(
        self,
        columns: Mapping[str, Any],
        count: int,
        rejects: Rejects,
        keys: pl.Series | None,
        partition: int,
        learn: bool = True,
        is_atomic: bool = False,
    ) -> Part:
        values, texts = self.design.inputs.read(columns, count, rejects, learn)
        lacking = {} if is_atomic else self.design.inputs.lacking(values, rejects)
        cells = columns[field] if (field := self.options.time) and field in columns else None
        return Part(values, texts, keys, rejects, lacking, partition=partition, time_cells=cells)

    def new_join(self, wait_s: float, max_pending: int) -> Join:
        return Join(self.design, len(self.new_results(0)), wait_s, max_pending)

    def read_joined(
        self, join: Join, features: Arrivals, keys: pl.Series, labels: Arrivals, partition: int
    ) -> tuple[Part, Finish]:
        """Each row is predicted at once, and learnt when its label comes.

        A row's lags and levels are fixed now, so that one without room is rejected whole.
        """
        inputs, rejects = self.design.inputs, features.rejects
        values, texts = inputs.read(features.columns, len(keys), rejects, awaits_label=True)
        sound = np.delete(np.arange(len(keys)), list(rejects))
        lacking = inputs.lacking(values, rejects)
        fixed, refused = values.take(sound, axis=1), Rejects()
        if len(self._lags):
            slots, refused = self._router.slots(fixed, keys[sound], partition)
            self._shift_lags(fixed, slots)
            values[:, sound] = fixed
        refused = self._expand(fixed, texts, refused, learn=True, awaits_label=True)[1]
        rejects |= {int(sound[row]): reason for row, reason in refused.items()}
        part, finish = join.begin(features, values, texts, keys, labels)
        part.lacking, part.partition = lacking, partition
        return part, finish

    def drive(self, parts: list[Part], learn: bool = True, is_atomic: bool = False) -> list[Step]:
        """Predict each sound row and then learn it, taking the parts' rows in order of time.

        An atomic step stops at any reject, with nothing learnt unless memory ran short.
        """
        store, merged = self.store, Merged(parts, self.design.category_rows)
        ticks, skews = self._ticks(merged, learn), self._skews(merged)
        results, rejects, alarms = self.new_results(merged.count), Rejects(), list[Alarm]()
        layout, unplaced, is_repeatable, expired = store.layout, len(store.slots[UNPLACED]), True, 0
        for start, end in itertools.pairwise(self._cuts(merged, ticks, is_atomic)):
            # 1. Find each row's shard.
            if ticks is not None:
                for number, first, _ in merged.stretches(start, end):
                    expired += self._expire(parts[number], ticks[first], skews[first])
            indexes = merged.order[start:end]
            slots, refused = self._route(merged, start, end, ticks, learn)
            # 2. Expand the values to the columns of the design matrix.
            chosen = slice(start, end) if len(parts) == 1 else indexes
            chunk = np.ascontiguousarray(merged.values[:, chosen])
            if len(self._lags) and not parts[0].published:
                self._shift_lags(chunk, slots)
            z, refused = self._expand(chunk, merged.texts, refused, learn)
            if self.options.forgets_by_time:
                z[:, *rows.SKEW] = skews[chosen]
            z, slots, indexes = _reject(rejects, refused, z, slots, indexes)
            if is_atomic and (rejects or parts[0].rejects):
                break
            # 3. Predict, learn and score.
            kinds = z[:, *rows.KIND].copy() if self.options.window else None
            found = self._predict_learn(z, slots, learn)
            if parts[0].published:
                self._assess(z, slots, found, learn, *merged.recall(indexes, found))
                merged.keep(indexes, found)
            else:
                self._assess(z, slots, found, learn, found, PROMPT)
            if self.options.learner != EXACT:
                out.publish_other(found, out.SIZE, self.options.min_rows)
            if self.exact.was_short:
                crowded = np.flatnonzero(z[:, *rows.KIND] != kinds).tolist()
                rejects |= dict.fromkeys(indexes[crowded].tolist(), self._shortage("window space"))
            if len(indexes) == merged.count and len(parts) == 1:
                results = found
            else:
                results[:, indexes if refused else chosen] = found
            # 4. Note what the rows have shown.
            if self.options.time or not is_atomic:
                alarms += self._alarms(merged, indexes, z, slots, found)
            if not is_atomic:
                is_repeatable &= not (self.exact.was_short or len(store.shared(slots)))
        is_repeatable &= layout is store.layout and unplaced == len(store.slots[UNPLACED])
        is_repeatable &= store.shares.keys() <= {parts[0].partition}
        steps = merged.steps(results, rejects, alarms)
        for step, part in zip(steps, parts, strict=True) if not is_atomic else ():
            step.count(awaits_labels=bool(part.published))
            has_met_limit = any(isinstance(why, Circumstance) for why in step.rejects.values())
            step.is_repeatable = is_repeatable and not (has_met_limit or part.published)
        steps[0].expired = expired
        return steps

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

    def savepoint(self, slot: int | slice) -> Callable[[], None]:
        """A function that undoes the steps for these slots that have learnt nothing."""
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

    def fits(self, keys: Iterable[Key], request: FitRequest | None = None) -> list[Fit]:
        """Refit these models now."""
        store, publisher = self.store, self.options.learner
        fits = inference.fits(self.exact, list(keys), request or FitRequest())
        for fit in fits:
            slots = store.ring(store.leaders[fit.key])
            for learner in self._added:
                fit.compared.append(comparison.compared(learner, slots, store.layout, fit))
            has_panes = store.options.window and panes.are_used(store.arrays, slots)
            fit.notes += notes(fit, store.layout, store.options, bool(has_panes))
        return fits if publisher == EXACT else [comparison.published_by(f, publisher) for f in fits]

    def overall_scores(self) -> dict[str, Scores]:
        """The scores of all models together, by learner."""
        slots = [slot for slots in self.store.slots.values() for slot in slots.values()]
        return {learner.name: scores_of(learner.statistics(slots)) for learner in self._learners}

    def worst(self, search: str, limit: int) -> list[dict[str, Any]]:
        return ranking(self.store, search, limit)

    def take_unpublished(self, most: int) -> list[Key]:
        """The keys of models that have changed since they were last taken, each in its turn."""
        return self.store.take_unpublished(most)

    def _ticks(self, merged: Merged, learn: bool) -> Floats | None:
        """For each row, the tick of its partition's watermark, if keys expire."""
        if not (learn and (period := self.options.expire_keys)):
            return None
        claims, ticks = expiry.ticks_of(merged.values[TIME], period), np.empty(merged.count)
        partitions = np.repeat([part.partition for part in merged.parts], np.diff(merged.starts))
        for number in {part.partition for part in merged.parts}:
            its = partitions == number
            ticks[its] = self.partition(number).watermark.advance(claims[its], slack=1.0)
        return ticks

    def _skews(self, merged: Merged) -> Floats:
        if not self.options.needs_time:
            return np.empty(0)
        sent = np.concatenate(merged.of_sound_rows([part.sent for part in merged.parts]))
        return np.asarray(merged.values[TIME] - sent)

    def _cuts(self, merged: Merged, ticks: Floats | None, is_atomic: bool) -> list[int]:
        """Where the order is cut into chunks. In each, a part's rows have one tick."""
        size = CHUNK_ROWS if merged.keys[0] is None else KEYED_CHUNK_ROWS
        size = max(merged.count, 1) if is_atomic else size * math.isqrt(len(merged.parts))
        cuts = {*range(0, merged.count, size), merged.count}
        if ticks is not None:
            cuts.update(merged.places[np.flatnonzero(ticks[1:] != ticks[:-1]) + 1].tolist())
        return sorted(cuts)

    def _expire(self, part: Part, tick: float, skew: float) -> int:
        shards, others = self.partition(part.partition), part.others_watermark
        return expiry.advance(self.store, shards, tick, others, abs(skew) <= PUNCTUAL_S)

    def _route(
        self, merged: Merged, start: int, end: int, ticks: Floats | None, learn: bool
    ) -> tuple[Ints, Rejects]:
        """The slots of a chunk's rows, and the rows that get none."""
        slots, refused = np.empty(end - start, np.int64), Rejects()
        for number, a, b in merged.stretches(start, end):
            part, places = merged.parts[number], merged.places[a:b] - start
            keys, tick = merged.keys[number], math.nan if ticks is None else ticks[a]
            keys = None if keys is None else keys.slice(a - merged.starts[number], b - a)
            found, own = self._router.slots(
                merged.values[:, a:b], keys, part.partition, tick, learn, part.home
            )
            slots[places] = found
            if part.home is not None and not merged.combined[number]:
                partitions = self.store.arrays.metadata["partition"][found]
                merged.combined[number] = bool((partitions == part.home).any())
            refused |= {int(places[row]): reason for row, reason in own.items()}
        return slots, refused

    def _alarms(
        self, merged: Merged, indexes: Ints, z: Floats, slots: Ints, results: Floats
    ) -> Iterator[Alarm]:
        store, drifts = self.store, self.store.arrays.trackers["drift"]
        for kind, problem, i in alarms_in(results, z, store.layout, self.options):
            time = z[i, *rows.TIME]
            if not self.options.needs_time:
                time = self.design.inputs.time_in(merged.time_cell(indexes[i]))
            for slot in store.ring(int(slots[i])) if kind == "drift" else ():
                if drifts["row"][slot] == results[out.NUMBER, i]:
                    drifts["time"][slot] = time
            yield Alarm(kind, store.keys[slots[i]], problem, int(indexes[i]), time)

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

    def _predict_learn(self, z: Floats, slots: Ints, learn: bool) -> Floats:
        results = self.new_results(len(z))
        for learner in self._learners:
            started = self._timer()
            learner.predict_learn(z, slots, results, learn)
            self.seconds[learner.name] += self._timer() - started
        return results

    def _assess(
        self, z: Floats, slots: Ints, results: Floats, learn: bool, published: Floats, origins: Ints
    ) -> None:
        self.exact.assess(z, slots, results, learn, published, origins)
        for learner in self._added if learn else ():
            learner.score(z, slots, results, published)


def _reject(
    rejects: Rejects, refused: Rejects, z: Floats, slots: Ints, indexes: Ints
) -> tuple[Floats, Ints, Ints]:
    """Note some rows of a chunk as rejects, and return the chunk without them."""
    if not refused:
        return z, slots, indexes
    rejects |= {int(indexes[row]): reason for row, reason in refused.items()}
    kept = np.delete(np.arange(len(z)), list(refused))
    return z[kept], slots[kept], indexes[kept]
