"""The step that files and Kafka share: a batch of columns in, predictions and faults out."""

import logging
import time
from dataclasses import dataclass

import numpy as np
import polars as pl

from livefit.jit import Floats, Ints
from livefit.models import Models
from livefit.reports import predictions
from livefit.reports.tables import printable
from livefit.terms.values import Faults, labels
from livefit_worker.batch import Batch
from livefit_worker.settings import ModelSettings

log = logging.getLogger(__name__)

MAX_ALARMS_LOGGED_PER_BATCH = 5


@dataclass
class Outcome:
    """Every record of a batch is either accepted, with one prediction, or a fault."""

    accepted: Ints  # indexes into the batch
    predictions: pl.DataFrame
    learnt: int
    faults: Faults


class Pipeline:
    def __init__(self, model: ModelSettings) -> None:
        self._model = model
        self.models = Models(model, time.perf_counter)

    def step(self, batch: Batch, partition: int = 0) -> Outcome:
        key, id_, faults = self._model.key, self._model.id, dict(batch.faults)
        texts = {field: labels(field, batch.columns[field], faults) for field in self._model.labels}
        if key is None:
            keys = pl.Series([None], dtype=pl.String).new_from_index(0, batch.count)
        elif (keys := texts[key]).has_nulls():
            for index in keys.is_null().arg_true():
                faults.setdefault(index, f"{key} is missing")
        accepted, results, faults = self.models.step(
            batch.columns, batch.count, faults, None if key is None else keys.to_list(), partition
        )
        names = [keys.alias("key"), *([] if id_ is None else [texts[id_].alias("id")])]
        if faults:
            names = [column.gather(accepted) for column in names]
        _log_alarms(names[0], results)
        frame = pl.DataFrame(names + predictions.as_columns(results, self._model.others))
        return Outcome(accepted, frame, int(results[predictions.LEARNT].sum()), faults)


def _log_alarms(keys: pl.Series, results: Floats) -> None:
    alarms, wild = results[predictions.ALARM], results[predictions.WILD]
    rows = np.flatnonzero((alarms != 0) | (wild != 0)).tolist()
    for row in rows[:MAX_ALARMS_LOGGED_PER_BATCH]:
        model = "the model" if keys[row] is None else f"model {printable(keys[row])}"
        if alarms[row]:
            side = "above" if alarms[row] > 0 else "below"
            log.warning("drift in %s: actual values run %s the predictions", model, side)
        if wild[row]:
            log.warning("%s met a wild timestamp, and has not learnt that row", model)
    if len(rows) > MAX_ALARMS_LOGGED_PER_BATCH:
        log.warning("and %d more alarms: see the models", len(rows) - MAX_ALARMS_LOGGED_PER_BATCH)
