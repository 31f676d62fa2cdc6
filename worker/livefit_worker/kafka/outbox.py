"""Where a worker's output goes, and in what form."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from kafka import TopicPartition

from livefit.learning.saving import Changes
from livefit.learning.store import Key
from livefit_worker.background import MAX_QUEUED_TASKS, Background
from livefit_worker.decoding.messages import MAX_MESSAGE_KEY_BYTES
from livefit_worker.encoding import rows_as_json
from livefit_worker.kafka import state
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.pack import MAX_OVERHEAD
from livefit_worker.kafka.topics import Names, Output, describe_outputs
from livefit_worker.kafka.transactions import Transactions
from livefit_worker.messages import Receipt
from livefit_worker.pipeline import Outcome
from livefit_worker.spans import Spans

MAINTENANCE_TIMEOUT_S = 30


class Outbox:
    """Encodes, sends and commits on a second thread, in the order of the calls."""

    def __init__(
        self, names: Names, outputs: dict[str, Output], transactions: Transactions
    ) -> None:
        self.names, self._outputs, self._transactions = names, outputs, transactions
        self.chunk_counts: state.ChunkCounts = {}
        self._background = Background()
        self._commit: Future[None] | None = None

    def await_commit(self) -> None:
        """Raises what has gone wrong so far."""
        if self._commit:
            self._commit.result()
        self._background.wait(leave=MAX_QUEUED_TASKS)

    def send_predictions(self, partition: int, outcome: Outcome, keys: Spans) -> None:
        def send() -> None:
            kept = keys.take(outcome.accepted) if outcome.faults else keys
            self._send(self.names.predictions, partition, kept, rows_as_json(outcome.predictions))

        self._background.start(send)

    def send_rejects(self, partition: int, topic: str, rejects: list[tuple[Receipt, str]]) -> None:
        def send() -> None:
            room = self._outputs[self.names.rejects].max_batch_bytes - MAX_OVERHEAD
            keys = [receipt.key and receipt.key[:MAX_MESSAGE_KEY_BYTES] for receipt, _ in rejects]
            values = [
                receipt.reject(reason, {"topic": topic}, room - len(key or b""))
                for key, (receipt, reason) in zip(keys, rejects, strict=True)
            ]
            self._send(self.names.rejects, partition, Spans.of(keys), Spans.of(values))

        self._background.start(send)

    def send_definition(self, definition: state.Definition) -> None:
        self._send_state(0, state.definition_record(definition))

    def send_parts(self, kind: str, partition: int, changes: Changes) -> None:
        size = self._outputs[self.names.state].max_batch_bytes
        self._send_state(
            partition, state.part_records(kind, partition, changes, size, self.chunk_counts)
        )

    def send_progress(self, partition: int, progress: state.Progress) -> None:
        self._send_state(partition, state.progress_record(partition, progress))

    def send_coefficients(self, keys: list[Key], documents: Sequence[bytes | None]) -> None:
        # A compacted topic needs a key: a model without one takes the pipeline's name.
        names = Spans.of([(self.names.pipeline if key is None else key).encode() for key in keys])
        self._background.start(self._send, self.names.coefficients, 0, names, Spans.of(documents))

    def commit(
        self,
        offsets: dict[TopicPartition, int] | None = None,
        generation: Any = None,
        then: Callable[[], None] = lambda: None,
        first: Callable[[], None] = lambda: None,
    ) -> None:
        def commit() -> None:
            first()
            self._transactions.commit(offsets, generation)
            then()

        self._commit = self._background.start(commit)

    def set_timeout(self, timeout_s: float) -> None:
        """Of the transactions to come. None may be open."""
        self._background.start(self._transactions.set_timeout, timeout_s)

    def flush(self) -> None:
        """Wait until all that was sent is in its log, and every commit is done."""
        self._background.wait()
        self._transactions.flush()

    def close(self) -> None:
        self._background.close(finish=False)
        self._transactions.close()

    def _send_state(self, partition: int, records: tuple[Spans, Spans]) -> None:
        self._background.start(self._send, self.names.state, partition, *records)

    def _send(self, topic: str, partition: int, keys: Spans, values: Spans) -> None:
        self._transactions.send(self._outputs[topic], partition, keys, values)


@contextlib.contextmanager
def maintenance(cluster: Cluster, names: Names, state_partitions: int | None) -> Iterator[Outbox]:
    """One transaction from outside the group. Opening one fences any other, like a lock."""
    outputs = describe_outputs(cluster, names, [names.state, names.coefficients], state_partitions)
    transactions = Transactions(cluster, f"{names.group}.maintenance", MAINTENANCE_TIMEOUT_S)
    with contextlib.closing(Outbox(names, outputs, transactions)) as outbox:
        yield outbox
        outbox.commit()
        outbox.flush()
