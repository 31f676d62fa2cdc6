"""The step that files and Kafka share: batches of columns in, predictions and rejects out."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from livefit import results as out
from livefit.alarms import Alarm
from livefit.design.matrix import Design
from livefit.design.values import Rejects, labels
from livefit.engine import Arrivals, Engine, Join, Part, Settled
from livefit.jit import Floats, Ints
from livefit.step import Step
from livefit.text import counted
from livefit_worker.columns.batch import Batch
from livefit_worker.messages import DeadLetter
from livefit_worker.settings.fields import MESSAGE_TIME, Fields
from livefit_worker.settings.model import JoinSettings, ModelSettings

log = logging.getLogger(__name__)

MAX_ALARMS_LOGGED_PER_BATCH = 5
ARRIVAL = "@arrival"
"""The column of seconds by which a join orders its rows and labels."""


@dataclass(kw_only=True)
class Outcome(Step):
    """A step, with its predictions as they are published and what became of any labels."""

    predictions: pl.DataFrame
    settled: Settled


class Reading(NamedTuple):
    """A batch that has been read, and what makes an outcome of the engine's step."""

    part: Part
    finish: Callable[[Step], Outcome]


def sent_times(timestamps_ms: Ints) -> Floats:
    """In seconds. Whatever its producer's clock says, no record was sent later than now."""
    return np.minimum(timestamps_ms / 1000, time.time())


class RunStatistics(BaseModel):
    """What became of the records of a replay, or of a partition."""

    predictions: int = 0
    learnt: int = 0
    rejects: int = 0
    tombstones: int = 0
    statuses: dict[str, int] = {}
    """The predictions, by status."""
    unlearnt: dict[str, int] = {}
    """The rows that were predicted and not learnt, by `livefit.results.UNLEARNT`."""
    expired: int = 0
    matched: int = 0
    unlabelled: int = 0
    """Rows whose label never came."""

    def add(self, outcome: Outcome) -> None:
        codes = outcome.predictions["status"].to_physical().to_numpy()
        statuses = {s: int(np.count_nonzero(codes == i)) for i, s in enumerate(out.STATUSES)}
        self.predictions += len(codes)
        self.learnt += outcome.learnt
        self.expired += outcome.expired
        self.rejects += len(outcome.rejects)
        # New dictionaries, since another thread may be reading a shallow copy.
        self.statuses = Counter(self.statuses) + Counter(statuses)
        self.unlearnt = Counter(self.unlearnt) + outcome.unlearnt

    def settle(self, settled: Settled) -> None:
        self.matched += settled.matched
        self.unlabelled += settled.unlabelled

    @property
    def usable(self) -> int:
        """The rows that had all their features."""
        return self.predictions - self.statuses.get("missing_feature", 0)


class Pipeline:
    """Puts batches through the engine, and gives the predictions their keys, ids and origins."""

    def __init__(
        self, model: ModelSettings, joining: JoinSettings | None = None, has_labels: bool = False
    ) -> None:
        """With `joining`, labels may come later than their rows, as they do if it `has_labels`."""
        self._model, self._joining, self._has_labels = model, joining, has_labels
        late = set(model.label_fields.names) - {model.id} if has_labels else ()
        self.fields = [
            replace(model.fields, optional=late),
            *([model.label_fields] if has_labels else []),
        ]
        """Those to read from its rows, and from any labels."""
        self.engine = Engine(model, time.perf_counter)
        self.joins: dict[int, Join] = {}
        self.is_quiet = False

    def join(self, partition: int) -> Join:
        if partition not in self.joins:
            assert self._joining
            wait_s, cap = self._joining.label_wait.size, self._joining.max_pending
            self.joins[partition] = self.engine.new_join(wait_s, cap)
        return self.joins[partition]

    def unusable(self, rows: Batch) -> Rejects:
        """Why some of these rows could not be predicted. This learns and changes nothing."""
        model, design, rejects = self._model, Design(self._model), dict(rows.rejects)
        self._names(rows, rejects, model.name_fields if self._has_labels else [model.key])
        design.inputs.time_units = units = self.engine.time_units.copy()
        units.from_debezium = rows.from_debezium
        values, texts = design.inputs.read(rows.columns, rows.count, rejects)
        for name, mask in design.inputs.lacking(values, rejects).items():
            for index in np.flatnonzero(mask).tolist() if name in design.formula.features else ():
                rejects.setdefault(index, f"{name} is missing")
        return design.rows(values, texts, learn=False)[1] | rejects

    def unusable_labels(self, labels: Batch) -> Rejects:
        """Why some of these labels could never be learnt."""
        rejects = dict(labels.rejects)
        _texts(labels, str(self._model.id), rejects, is_needed=True)
        self.engine.new_join(0, 1).read_labels(labels.columns, labels.count, rejects)
        return rejects

    def step(self, rows: Batch, partition: int = 0) -> Outcome:
        return self.run([self.read(rows, partition)])[0]

    def step_partitions(self, rows: Batch) -> Outcome:
        """For records of several partitions, in the order in which they stand."""
        partitions = (rows.origins or {})["partition"]
        groups = {p: np.flatnonzero(partitions == p) for p in np.unique(partitions).tolist()}
        readings = [self.read(rows.take(indexes), p) for p, indexes in groups.items()]
        for reading, indexes in zip(readings, groups.values(), strict=True):
            reading.part.times = indexes.astype(float)
        whole, outcomes = Step(np.arange(0), np.empty(0), {}), self.run(readings)
        for outcome, indexes in zip(outcomes, groups.values(), strict=True):
            whole.accepted = np.append(whole.accepted, indexes[outcome.accepted])
            whole.rejects |= {int(indexes[index]): why for index, why in outcome.rejects.items()}
            whole.learnt += outcome.learnt
            whole.expired += outcome.expired
            whole.unlearnt.update(outcome.unlearnt)
            for name, mask in outcome.lacking.items():
                whole.lacking.setdefault(name, np.zeros(len(rows), bool))[indexes] = mask
        frame = pl.concat([outcome.predictions for outcome in outcomes])[np.argsort(whole.accepted)]
        whole.accepted, whole.rejects = np.sort(whole.accepted), dict(sorted(whole.rejects.items()))
        return Outcome(**vars(whole), predictions=frame, settled=Settled([]))

    def read(self, rows: Batch, partition: int = 0) -> Reading:
        rejects = dict(rows.rejects)
        self.engine.time_units.from_debezium = rows.from_debezium
        names = self._names(rows, rejects, [self._model.key])
        keys = None if self._model.key is None else names[0]
        part = self.engine.read(rows.columns, rows.count, rejects, keys, partition)
        if self._model.needs_time and MESSAGE_TIME in rows.columns:
            part.sent = sent_times(np.asarray(rows.columns[MESSAGE_TIME]).view(np.int64))
        return Reading(part, lambda step: self._outcome(step, Settled([]), rows, names))

    def read_joined(self, rows: Batch | None, late: Batch | None, partition: int = 0) -> Reading:
        """The batches have an ARRIVAL column. Without `--id`, a record's origin is its id."""
        rows = rows or _nothing(self._model.fields)
        late = late or _nothing(self._model.label_fields)
        self.engine.time_units.from_debezium = rows.from_debezium
        rejects, label_rejects = dict(rows.rejects), dict(late.rejects)
        names = self._names(rows, rejects, self._model.name_fields)
        sides = self._arrivals(rows, rejects), names[0], self._arrivals(late, label_rejects)
        part, finish = self.engine.read_joined(self.join(partition), *sides, partition)
        return Reading(part, lambda step: self._outcome(*finish(step), rows, names))

    def run(self, readings: list[Reading], stand_ins: Iterable[Part] = ()) -> list[Outcome]:
        """Predict and learn them together by their times, with any that need no outcome."""
        parts = [*(reading.part for reading in readings), *stand_ins]
        steps = self.engine.drive(parts) if parts else []
        return [reading.finish(step) for reading, step in zip(readings, steps, strict=False)]

    def _arrivals(self, batch: Batch, rejects: Rejects) -> Arrivals:
        if id_ := self._model.id:
            ids = _texts(batch, id_, rejects, is_needed=True)
        else:
            ids = pl.DataFrame(batch.origins).select(pl.concat_str("*", separator=" ")).to_series()
        dead_letter = partial(DeadLetter.pack, batch)
        return Arrivals(batch.columns, rejects, ids, batch.columns[ARRIVAL], dead_letter)

    def _names(
        self, rows: Batch, rejects: Rejects, needed: list[str] | list[str | None]
    ) -> list[pl.Series]:
        """The `key` column, and any `id` column."""
        names = {"key": pl.Series([None], dtype=pl.String).new_from_index(0, rows.count)}
        for name, source in (("key", self._model.key), ("id", self._model.id)):
            if source is not None:
                names[name] = _texts(rows, source, rejects, source in needed)
        return [column.alias(name) for name, column in names.items()]

    def _outcome(
        self, step: Step, settled: Settled, rows: Batch, names: list[pl.Series]
    ) -> Outcome:
        if not self.is_quiet:
            _log_alarms(step.alarms, rows, self._model.id)
            if step.expired:
                log.info(
                    "dropped %s, idle for %s",
                    counted(step.expired, "model"),
                    self._model.expire_keys,
                )
        origins = [pl.Series(name, column) for name, column in (rows.origins or {}).items()]
        if step.rejects:
            names, origins = ([c[step.accepted] for c in cs] for cs in (names, origins))
        columns = (
            names
            + out.as_columns(step.results, self._model.others, self._model.may_skip_rows)
            + origins
        )
        return Outcome(**vars(step), predictions=pl.DataFrame(columns), settled=settled)


def _texts(batch: Batch, field: str, rejects: Rejects, is_needed: bool) -> pl.Series:
    texts = labels(field, batch.columns[field], rejects)
    for index in texts.is_null().arg_true() if is_needed and texts.has_nulls() else ():
        rejects.setdefault(index, f"{field} is missing")
    return texts


def _nothing(fields: Fields) -> Batch:
    columns = dict.fromkeys([*fields.names, ARRIVAL], np.zeros(0))
    return Batch(0, columns, {}, lambda index: b"", {"row": np.zeros(0, np.int64)})


def _log_alarms(alarms: list[Alarm], rows: Batch, id_field: str | None) -> None:
    for alarm in alarms[:MAX_ALARMS_LOGGED_PER_BATCH]:
        if alarm.id is not None:
            log.warning("%s", alarm.describe(f"{id_field or 'row'} {alarm.id}"))
            continue
        if math.isnan(alarm.time) and MESSAGE_TIME in rows.columns:
            sent_ms = np.asarray(rows.columns[MESSAGE_TIME]).view(np.int64)[alarm.row]
            alarm = alarm._replace(time=sent_ms / 1000)
        origin = rows.origin(alarm.row).items()
        log.warning("%s", alarm.describe(", ".join(f"{name} {at}" for name, at in origin)))
    if (more := len(alarms) - MAX_ALARMS_LOGGED_PER_BATCH) > 0:
        log.warning("and %d more alarms: see the models", more)
