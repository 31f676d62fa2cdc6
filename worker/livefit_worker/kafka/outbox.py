"""Where a worker's output goes, and in what form."""

import io
from typing import Any

import numpy as np
import polars as pl
from kafka import TopicPartition

from livefit.documents import Fit
from livefit.values import Faults
from livefit_worker.background import Background
from livefit_worker.kafka.pack import MAX_OVERHEAD
from livefit_worker.kafka.topics import Names, Output
from livefit_worker.kafka.transactions import Transactions
from livefit_worker.kafka.unpack import Records
from livefit_worker.messages import Reject
from livefit_worker.pipeline import Outcome
from livefit_worker.spans import Spans

MAX_MESSAGE_KEY_BYTES = 10_000
"""Outputs repeat the input's key, and must still fit their topics."""


class Outbox:
    """Encodes and sends on a second thread, all within the open transaction."""

    def __init__(
        self, topic: str, names: Names, outputs: dict[str, Output], transactions: Transactions
    ) -> None:
        self._topic, self._names, self._outputs = topic, names, outputs
        self._transactions = transactions
        self._background = Background()

    def send_outcome(self, outcome: Outcome, records: Records, partition: int) -> None:
        self._background.start(self._send_predictions, outcome, records, partition)
        if outcome.faults:
            self._background.start(self._send_rejects, outcome.faults, records, partition)

    def send_state(self, partition: int, keys: Spans, values: Spans) -> None:
        self._background.start(self._send, self._names.state, partition, keys, values)

    def send_coefficients(self, fits: list[Fit]) -> None:
        # A compacted topic needs a key: a model without one takes the pipeline's name.
        keys = [(self._names.pipeline if fit.key is None else fit.key).encode() for fit in fits]
        documents = Spans.of([fit.model_dump_json().encode() for fit in fits])
        self._background.start(self._send, self._names.coefficients, 0, Spans.of(keys), documents)

    def commit(self, offsets: dict[int, int], generation: Any) -> None:
        self._background.wait()
        positions = {TopicPartition(self._topic, number): at for number, at in offsets.items()}
        self._transactions.commit(positions, generation)

    def close(self) -> None:
        self._background.close()
        self._transactions.close()

    def _send(self, topic: str, partition: int, keys: Spans, values: Spans) -> None:
        self._transactions.send(self._outputs[topic], partition, keys, values)

    def _send_predictions(self, outcome: Outcome, records: Records, partition: int) -> None:
        lines, offsets = io.BytesIO(), records.offsets[outcome.accepted]
        origin = {"partition": np.full_like(offsets, partition), "offset": offsets}
        outcome.predictions.hstack(pl.DataFrame(origin)).write_ndjson(lines)
        keys = records.keys.take(outcome.accepted)
        self._send(self._names.predictions, partition, keys, Spans.of_lines(lines.getvalue()))

    def _send_rejects(self, faults: Faults, records: Records, partition: int) -> None:
        room = self._outputs[self._names.rejects].max_batch_bytes - MAX_OVERHEAD
        keys, values = [], []
        for index, reason in faults.items():
            key, original = records.keys.item(index), records.values.item(index) or b""
            keys.append(key := key and key[:MAX_MESSAGE_KEY_BYTES])
            origin = {
                "topic": self._topic,
                "partition": partition,
                "offset": records.offsets[index],
            }
            values.append(Reject.encode(original, reason, origin, room - len(key or b"")))
        self._send(self._names.rejects, partition, Spans.of(keys), Spans.of(values))
