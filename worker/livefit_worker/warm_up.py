"""`python -m livefit_worker.warm_up` compiles every kernel, as an image's build does."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from livefit import Regression
from livefit.eventtime import steady
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.files.replay import Replay
from livefit_worker.kafka.pack import pack
from livefit_worker.kafka.partitioners import JAVA, partitions_of
from livefit_worker.kafka.unpack import unpack
from livefit_worker.pipeline import Pipeline
from livefit_worker.serde.record_decoder import RecordDecoder
from livefit_worker.serde.registry import Registry
from livefit_worker.settings.commands import ReplaySettings
from livefit_worker.settings.model import ModelSettings

ROWS = pl.DataFrame({"t": [1, 2, 3], "x": [1, 2, 4], "y": [2, 4, 5]})


def through_a_record_batch() -> None:
    values = BinaryArray.of_lines(ROWS.write_ndjson().encode())
    [batch] = pack(values, values, np.zeros(len(ROWS), np.int64), 1_000)
    batch.sign(0, 0, 0, transactional=False)
    model, (records, _) = ModelSettings(formula="y ~ x", key="@key"), unpack(bytes(batch.data), 0)
    pipeline = Pipeline(model)
    pipeline.step(RecordDecoder(model.fields, Registry()).decode_records(records, 0))
    pipeline.engine.exact.relink([1])
    partitions_of(values, JAVA, 1)
    steady(np.array([1.0, 0.0]))


def through_single_rows() -> None:
    Regression("y ~ x").learn_one(ROWS.row(0, named=True))


def through_a_full_window() -> None:
    model = Regression("y ~ x", time="x", time_unit="s", window="1d", max_memory="4MB")
    for start in range(0, 40_000, 5_000):
        model.learn_many({"x": start + np.arange(5_000), "y": np.ones(5_000)})
    Regression.from_bytes(model.to_bytes())


def through_files(folder: Path) -> None:
    options = {"formula": "y ~ lag(x)", "time": "t", "label_time": "t", "compare": "river-sgd"}
    for text in (ROWS.write_csv(), ROWS.write_json()):
        (file := folder / "rows").write_text(text)
        with contextlib.ExitStack() as files:
            replay = Replay(ReplaySettings.model_validate(options | {"file": file}), files)
            for pair in replay.pairs:
                replay.step(*pair)
            replay.engine.fits([None])


if __name__ == "__main__":
    through_a_record_batch()
    through_single_rows()
    through_a_full_window()
    with tempfile.TemporaryDirectory() as scratch:
        through_files(Path(scratch))
