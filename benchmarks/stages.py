"""Where a record's time goes: each stage alone, on one thread, with no broker."""

from functools import partial

import numpy as np

from benchmarks.harness import readings, timed
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.kafka.pack import pack
from livefit_worker.kafka.unpack import unpack
from livefit_worker.pipeline import Pipeline
from livefit_worker.serde.encoding import rows_as_json
from livefit_worker.serde.record_decoder import RecordDecoder
from livefit_worker.serde.registry import Registry
from livefit_worker.settings.model import ModelSettings

RECORDS, ROUNDS = 25_000, 40


def run() -> None:
    frame = readings(RECORDS, keys=250)  # one partition's share
    keys, stamps = BinaryArray.of_arrow(frame["key"].to_arrow()), np.zeros(RECORDS, np.int64)

    def packed(values: BinaryArray) -> bytes:
        [batch] = pack(keys, values, stamps, 8 << 20)
        batch.sign(0, 0, 0, transactional=False)
        return bytes(batch.data)

    model = ModelSettings(formula="y ~ .", key="key").resolved(frame.columns)
    decode = partial(RecordDecoder(model.fields, Registry()).decode_records, partition=0)
    (pipeline := Pipeline(model)).is_quiet = True
    stages = {
        "checking and unpacking batches": lambda data: unpack(data, 0)[0],
        "JSON to columns": decode,
        "predicting, learning and scoring": lambda batch: pipeline.step(batch).predictions,
        "predictions to JSON": rows_as_json,
        "packing batches": packed,
    }
    given = packed(rows_as_json(frame))
    for title, stage in stages.items():
        costs = [timed(RECORDS, partial(stage, given)).cpu_ns for _ in range(ROUNDS)]
        given = stage(given)
        print(f"| {title} | | | | {np.median(costs):.0f} | |")
    sizes = (f"{len(batch) / RECORDS:.0f}" for batch in (packed(rows_as_json(frame)), given))
    print(f"| bytes in a record, and in its prediction | {' | '.join(sizes)} | | | |")
