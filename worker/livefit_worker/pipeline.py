"""The step that files and Kafka share: a batch of columns in, predictions and faults out."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from livefit.formula import parse
from livefit.jit import Ints
from livefit.models import Models
from livefit.predictions import MISSING_FEATURE, as_columns
from livefit.values import Faults, numbers
from livefit_worker.batch import Batch
from livefit_worker.labels import labels
from livefit_worker.settings import ModelSettings


@dataclass
class Outcome:
    """Every record of a batch is either accepted, with one prediction, or a fault."""

    accepted: Ints  # indexes into the batch
    predictions: pl.DataFrame
    learnt: Ints  # the slot that each learnt row went into
    faults: Faults


class Pipeline:
    def __init__(self, model: ModelSettings) -> None:
        self._model = model
        self.models = Models(parse(model.formula))

    def step(self, batch: Batch, partition: int = 0) -> Outcome:
        design, key, id_ = self.models.design, self._model.key, self._model.id
        faults = dict(batch.faults)
        texts = {field: labels(field, batch.columns[field], faults) for field in self._model.labels}
        if key is not None:
            for index in texts[key].is_null().arg_true():
                faults.setdefault(index, f"{key} is missing")
        values = np.stack([numbers(field, batch.columns[field], faults) for field in design.fields])
        rows, out_of_range = design.rows(values)
        faults = dict(sorted((out_of_range | faults).items()))

        accepted = np.arange(batch.count)
        if faults:
            accepted = np.delete(accepted, list(faults))
            rows = rows[accepted]
            texts = {field: column[accepted] for field, column in texts.items()}
        if key is None:
            slots = np.repeat(self.models.slots([None], partition), len(rows))
        else:
            slots = self.models.slots(texts[key].to_list(), partition)
        results = self.models.predict_learn(slots, rows)

        actual = rows[:, 0, -1]
        keys = (
            pl.Series([None], dtype=pl.String).new_from_index(0, len(rows))
            if key is None
            else texts[key]
        )
        ids = [] if id_ is None else [texts[id_].alias("id")]
        columns = [keys.alias("key"), *ids, *as_columns(results)]
        columns.insert(-2, pl.Series("actual", actual, nan_to_null=True))
        learnt = slots[~np.isnan(actual) & (results[-1] != MISSING_FEATURE)]
        return Outcome(accepted, pl.DataFrame(columns), learnt, faults)
