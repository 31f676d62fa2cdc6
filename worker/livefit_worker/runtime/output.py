"""Where a worker's output goes, and in what form."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future

import polars as pl

from livefit.parts import Changes, Key
from livefit.report.documents import Fit
from livefit_worker.background import MAX_QUEUED_TASKS, Background
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.pack import MAX_OVERHEAD
from livefit_worker.kafka.producer import Transactions
from livefit_worker.kafka.topics import OutputTopic
from livefit_worker.messages import DeadLetter
from livefit_worker.pipeline import Outcome
from livefit_worker.runtime import changelog
from livefit_worker.runtime.names import Names, describe_outputs
from livefit_worker.runtime.piece import Piece
from livefit_worker.runtime.state import Definition, Progress
from livefit_worker.serde.encoding import rows_as_json
from livefit_worker.serde.record_decoder import MAX_MESSAGE_KEY_BYTES

MAINTENANCE_TIMEOUT_S = 30
MAX_QUEUED_SENDS = 1_000
"""Room for every partition's progress. The budget bounds the predictions in a transaction."""


class Output:
    """Encodes, sends and commits on a second thread, in the order of the calls."""

    def __init__(
        self, names: Names, outputs: dict[str, OutputTopic], transactions: Transactions
    ) -> None:
        self.names, self._outputs, self._transactions = names, outputs, transactions
        self.chunk_counts: changelog.ChunkCounts = {}
        self._background = Background(MAX_QUEUED_SENDS)
        self._commit: Future[None] | None = None

    def await_commit(self) -> None:
        """Raises what has gone wrong so far."""
        if self._commit:
            self._commit.result()
        self._background.wait(leave=MAX_QUEUED_SENDS)

    def send_predictions(self, step: list[tuple[Piece, Outcome]]) -> None:
        """A step's are encoded together, since each call to the encoder has a cost of its own."""
        sent = [(piece.partition, rows.keys, o) for piece, o in step if (rows := piece.rows.kept)]

        def send() -> None:
            lines = rows_as_json(pl.concat([outcome.predictions for *_, outcome in sent]))
            for partition, keys, outcome in sent:
                kept = keys.take(outcome.accepted) if outcome.rejects else keys
                count = len(outcome.accepted)
                self._send(self.names.predictions, partition, kept, lines.take(slice(count)))
                lines = lines.take(slice(count, None))

        if sent:
            self._background.start(send)

    def send_rejects(
        self, partition: int, topic: str, rejects: list[tuple[DeadLetter, str]]
    ) -> None:
        def send() -> None:
            room = self._outputs[self.names.rejects].max_batch_bytes - MAX_OVERHEAD
            keys = [letter.key and letter.key[:MAX_MESSAGE_KEY_BYTES] for letter, _ in rejects]
            values = [
                letter.reject(reason, {"topic": topic}, room - len(key or b""))
                for key, (letter, reason) in zip(keys, rejects, strict=True)
            ]
            self._send(self.names.rejects, partition, BinaryArray.of(keys), BinaryArray.of(values))

        self._background.start(send)

    def send_definition(self, definition: Definition) -> None:
        self._send_state(0, changelog.json_record(changelog.DEFINITION, definition))

    def send_parts(self, kind: str, partition: int, changes: Changes) -> None:
        self._background.wait(leave=MAX_QUEUED_TASKS)  # these may be large, and many
        size = self._outputs[self.names.state].max_batch_bytes
        self._send_state(
            partition, changelog.part_records(kind, partition, changes, size, self.chunk_counts)
        )

    def send_progress(self, partition: int, progress: Progress) -> None:
        self._send_state(
            partition, changelog.json_record(f"{changelog.PROGRESS}/{partition}", progress)
        )

    def send_fits(self, fits: list[Fit]) -> None:
        fits = [fit for fit in fits if fit.n]
        self.send_coefficients([f.key for f in fits], [f.model_dump_json().encode() for f in fits])

    def send_coefficients(self, keys: list[Key], documents: Sequence[bytes | None]) -> None:
        # A compacted topic needs a key: a model without one takes the pipeline's name.
        names = BinaryArray.of(
            [(self.names.pipeline if key is None else key).encode() for key in keys]
        )
        self._background.start(
            self._send, self.names.coefficients, 0, names, BinaryArray.of(documents)
        )

    def commit(self, finish: Callable[[Transactions], None] = Transactions.commit) -> None:
        """Once all earlier calls are done, have `finish` end the transaction."""
        self._commit = self._background.start(finish, self._transactions)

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

    def _send_state(self, partition: int, records: tuple[BinaryArray, BinaryArray]) -> None:
        self._background.start(self._send, self.names.state, partition, *records)

    def _send(self, topic: str, partition: int, keys: BinaryArray, values: BinaryArray) -> None:
        self._transactions.send(self._outputs[topic], partition, keys, values)


@contextlib.contextmanager
def maintenance(cluster: Cluster, names: Names, state_partitions: int | None) -> Iterator[Output]:
    """Write from outside the group, and commit. Opening one fences any other, like a lock."""
    outputs = describe_outputs(cluster, names, [names.state, names.coefficients], state_partitions)
    transactions = Transactions(cluster, f"{names.group}.maintenance", MAINTENANCE_TIMEOUT_S)
    with contextlib.closing(Output(names, outputs, transactions)) as output:
        yield output
        output.commit()
        output.flush()
