"""Where a worker's output goes, and in what form."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from kafka import TopicPartition

from livefit.learning.saving import Changes
from livefit.learning.store import Key
from livefit.reports.documents import Fit
from livefit.terms.values import Faults
from livefit_worker.background import Background
from livefit_worker.kafka import state
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.pack import MAX_OVERHEAD
from livefit_worker.kafka.topics import Names, Output, describe_outputs
from livefit_worker.kafka.transactions import Transactions
from livefit_worker.kafka.unpack import Records
from livefit_worker.messages import Reject
from livefit_worker.pipeline import Outcome
from livefit_worker.spans import Spans

MAINTENANCE_TIMEOUT_S = 30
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

    def send_definition(self, definition: bytes) -> None:
        self._background.start(
            self._send, self._names.state, 0, *state.definition_record(definition)
        )

    def send_state(self, partition: int, changes: Changes, progress: state.Progress) -> None:
        records = state.snapshot(
            partition, changes, progress, self._outputs[self._names.state].max_batch_bytes
        )
        self._background.start(self._send, self._names.state, partition, *records)

    def send_coefficients(self, fits: list[Fit]) -> None:
        documents = [fit.model_dump_json().encode() for fit in fits]
        self._send_coefficients([fit.key for fit in fits], documents)

    def withdraw_coefficients(self, keys: list[Key]) -> None:
        self._send_coefficients(keys, [None] * len(keys))

    def flush(self) -> None:
        """Wait until all that was sent is in its log."""
        self._background.wait()
        self._transactions.flush()

    def commit(self, offsets: dict[int, int], generation: Any = None) -> None:
        self._background.wait()
        positions = {TopicPartition(self._topic, number): at for number, at in offsets.items()}
        self._transactions.commit(positions, generation)

    def close(self) -> None:
        self._background.close()
        self._transactions.close()

    def _send(self, topic: str, partition: int, keys: Spans, values: Spans) -> None:
        self._transactions.send(self._outputs[topic], partition, keys, values)

    def _send_coefficients(self, keys: list[Key], documents: Sequence[bytes | None]) -> None:
        # A compacted topic needs a key: a model without one takes the pipeline's name.
        names = Spans.of([(self._names.pipeline if key is None else key).encode() for key in keys])
        self._background.start(self._send, self._names.coefficients, 0, names, Spans.of(documents))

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


@contextlib.contextmanager
def maintenance(cluster: Cluster, names: Names, topic: str) -> Iterator[Outbox]:
    """For changing state from outside the group. Opening one fences any other, like a lock."""
    outputs = describe_outputs(cluster, names, [names.state, names.coefficients])
    transactions = Transactions(cluster, f"{names.group}.maintenance", MAINTENANCE_TIMEOUT_S)
    with contextlib.closing(Outbox(topic, names, outputs, transactions)) as outbox:
        yield outbox
