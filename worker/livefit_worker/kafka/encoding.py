"""Outcomes to the keys and values of Kafka messages."""

import io

import polars as pl

from livefit.documents import Fit
from livefit.values import Faults
from livefit_worker.kafka.pack import MAX_OVERHEAD
from livefit_worker.kafka.unpack import Records
from livefit_worker.messages import Reject
from livefit_worker.pipeline import Outcome
from livefit_worker.spans import Spans

MAX_MESSAGE_KEY_BYTES = 10_000
"""Outputs repeat the input's key, and must still fit their topics."""


def predictions(outcome: Outcome, records: Records, partition: int) -> tuple[Spans, Spans]:
    lines = io.BytesIO()
    outcome.predictions.with_columns(
        partition=pl.lit(partition), offset=records.offsets[outcome.accepted]
    ).write_ndjson(lines)
    return records.keys.take(outcome.accepted), Spans.of_lines(lines.getvalue())


def rejects(
    faults: Faults, records: Records, topic: str, partition: int, max_batch_bytes: int
) -> tuple[Spans, Spans]:
    keys, values = [], []
    for index, reason in faults.items():
        key, original = records.keys.item(index), records.values.item(index) or b""
        key = key and key[:MAX_MESSAGE_KEY_BYTES]
        room = max_batch_bytes - MAX_OVERHEAD - len(key or b"")
        offset, keep = int(records.offsets[index]), min(len(original), room)
        while True:
            reject = Reject.of(
                original, reason, keep, topic=topic, partition=partition, offset=offset
            )
            if len(value := reject.to_json()) <= room or not keep:
                break
            keep //= 2
        keys.append(key)
        values.append(value)
    return Spans.of(keys), Spans.of(values)


def coefficients(fits: list[Fit], pipeline: str) -> tuple[Spans, Spans]:
    """A compacted topic needs a key: a model without one takes the pipeline's name."""
    keys = [(pipeline if fit.key is None else fit.key).encode() for fit in fits]
    return Spans.of(keys), Spans.of([fit.model_dump_json().encode() for fit in fits])
