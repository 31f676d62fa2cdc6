"""The step that files and Kafka share: batches of columns in, predictions and rejects out."""

import logging
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from livefit import stepping
from livefit.jit import Floats, Ints
from livefit.joining.halves import Halves
from livefit.joining.join import Arrivals, Join, Settled
from livefit.models import Models
from livefit.reports import predictions
from livefit.reports.tables import printable
from livefit.stepping import Alarm, Lacking, Step
from livefit.terms.design import Design
from livefit.terms.values import Faults, labels
from livefit_worker.batch import Batch
from livefit_worker.fields import Fields
from livefit_worker.messages import Receipt
from livefit_worker.settings.model import JoinSettings, ModelSettings

log = logging.getLogger(__name__)

MAX_ALARMS_LOGGED_PER_BATCH = 5
ARRIVAL = "@arrival"
"""The column of seconds by which a join orders its rows and labels."""


@dataclass
class Outcome:
    """Every row of a batch is either accepted, with one prediction, or a fault."""

    accepted: Ints  # indexes into the batch
    predictions: pl.DataFrame
    learnt: int
    faults: Faults
    is_repeatable: bool
    unlearnt: Counter[str]
    lacking: Lacking
    settled: Settled = field(default_factory=lambda: Settled([]))

    @property
    def statuses(self) -> Counter[str]:
        codes = self.predictions["status"].to_physical().to_numpy()
        counts = {s: int(np.count_nonzero(codes == i)) for i, s in enumerate(predictions.STATUSES)}
        return +Counter(counts)


class Pipeline:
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
        self.models = Models(model, time.perf_counter)
        self.joins: dict[int, Join] = {}
        self.is_quiet = False

    def join(self, partition: int) -> Join:
        if partition not in self.joins:
            assert self._joining
            wait_s, cap = self._joining.label_wait.size, self._joining.max_pending
            self.joins[partition] = Join(self.models, partition, wait_s, cap)
        return self.joins[partition]

    def unusable(self, rows: Batch) -> Faults:
        """Why some of these rows could not be predicted. This learns and changes nothing."""
        model, design, faults = self._model, Design(self._model), dict(rows.faults)
        self._names(rows, faults, model.name_fields if self._has_labels else [model.key])
        design.inputs.time_units = units = self.models.time_units.copy()
        units.from_debezium = rows.from_debezium
        values, texts = design.inputs.read(rows.columns, rows.count, faults)
        for name, mask in design.inputs.lacking(values, faults).items():
            for index in np.flatnonzero(mask).tolist() if name in design.formula.features else ():
                faults.setdefault(index, f"{name} is missing")
        return design.rows(values, texts, learn=False)[1] | faults

    def unusable_labels(self, labels: Batch) -> Faults:
        """Why some of these labels could never be learnt."""
        faults = dict(labels.faults)
        _texts(labels, str(self._model.id), faults, is_needed=True)
        Halves(self.models).read_labels(labels.columns, labels.count, faults)
        return faults

    def step(self, rows: Batch, partition: int = 0) -> Outcome:
        faults = dict(rows.faults)
        self.models.time_units.from_debezium = rows.from_debezium
        names = self._names(rows, faults, [self._model.key])
        keys = None if self._model.key is None else names[0]
        step = stepping.step(self.models, rows.columns, rows.count, faults, keys, partition)
        return self._outcome(step, rows, names)

    def step_partitions(self, rows: Batch) -> Outcome:
        """For records of several partitions. The predictions keep their order."""
        partitions, faults, outcomes = (rows.origins or {})["partition"], Faults(), []
        lacking: Lacking = {}
        for partition in np.unique(partitions).tolist():
            indexes = np.flatnonzero(partitions == partition)
            outcomes.append(outcome := self.step(rows.take(indexes), partition))
            faults |= {int(indexes[index]): reason for index, reason in outcome.faults.items()}
            for name, mask in outcome.lacking.items():
                lacking.setdefault(name, np.zeros(len(rows), bool))[indexes] = mask
            outcome.accepted = indexes[outcome.accepted]
        accepted = np.concatenate([outcome.accepted for outcome in outcomes])
        frame = pl.concat([outcome.predictions for outcome in outcomes])[np.argsort(accepted)]
        learnt = sum(outcome.learnt for outcome in outcomes)
        unlearnt = sum((outcome.unlearnt for outcome in outcomes), Counter[str]())
        faults = dict(sorted(faults.items()))
        return Outcome(np.sort(accepted), frame, learnt, faults, False, unlearnt, lacking)

    def step_joined(self, rows: Batch | None, late: Batch | None, partition: int = 0) -> Outcome:
        """The batches have an ARRIVAL column. Without `--id`, a record's origin is its id."""
        rows, late = (
            rows or _nothing(self._model.fields),
            late or _nothing(self._model.label_fields),
        )
        self.models.time_units.from_debezium = rows.from_debezium
        faults, label_faults = dict(rows.faults), dict(late.faults)
        names = self._names(rows, faults, self._model.name_fields)
        step, settled = self.join(partition).step(
            self._arrivals(rows, faults),
            names[0],
            self._arrivals(late, label_faults),
            partial(Receipt.pack, late),
        )
        return replace(self._outcome(step, rows, names), settled=settled, is_repeatable=False)

    def _arrivals(self, batch: Batch, faults: Faults) -> Arrivals:
        if id_ := self._model.id:
            ids = _texts(batch, id_, faults, is_needed=True)
        else:
            ids = pl.DataFrame(batch.origins).select(pl.concat_str("*", separator=" ")).to_series()
        times: Floats = batch.columns[ARRIVAL]
        return Arrivals(batch.columns, faults, ids, times)

    def _names(
        self, rows: Batch, faults: Faults, needed: list[str] | list[str | None]
    ) -> list[pl.Series]:
        """The `key` column, and any `id` column."""
        names = {"key": pl.Series([None], dtype=pl.String).new_from_index(0, rows.count)}
        for name, source in (("key", self._model.key), ("id", self._model.id)):
            if source is not None:
                names[name] = _texts(rows, source, faults, source in needed)
        return [column.alias(name) for name, column in names.items()]

    def _outcome(self, step: Step, rows: Batch, names: list[pl.Series]) -> Outcome:
        if not self.is_quiet:
            _log_alarms(step.alarms)
        origins = [pl.Series(name, column) for name, column in (rows.origins or {}).items()]
        if step.faults:
            names, origins = ([c[step.accepted] for c in cs] for cs in (names, origins))
        columns = names + predictions.as_columns(step.results, self._model.others) + origins
        frame = pl.DataFrame(columns)
        return Outcome(
            step.accepted,
            frame,
            step.learnt,
            step.faults,
            step.is_repeatable,
            step.unlearnt,
            step.lacking,
        )


def _texts(batch: Batch, field: str, faults: Faults, is_needed: bool) -> pl.Series:
    texts = labels(field, batch.columns[field], faults)
    for index in texts.is_null().arg_true() if is_needed and texts.has_nulls() else ():
        faults.setdefault(index, f"{field} is missing")
    return texts


def _nothing(fields: Fields) -> Batch:
    columns = dict.fromkeys([*fields.names, ARRIVAL], np.zeros(0))
    return Batch(0, columns, {}, lambda index: b"", {"row": np.zeros(0, np.int64)})


def _log_alarms(alarms: list[Alarm]) -> None:
    for key, drift, wild in alarms[:MAX_ALARMS_LOGGED_PER_BATCH]:
        model = "the model" if key is None else f"model {printable(key)}"
        if drift:
            side = "above" if drift > 0 else "below"
            log.warning("drift in %s: actual values run %s the predictions", model, side)
        if wild:
            log.warning("%s met a wild timestamp, and has not learnt that row", model)
    if (more := len(alarms) - MAX_ALARMS_LOGGED_PER_BATCH) > 0:
        log.warning("and %d more alarms: see the models", more)
