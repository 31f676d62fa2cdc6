"""Writing record batches and offsets in one Kafka transaction."""

import contextlib
import time
from collections import deque
from typing import Any

import numpy as np
from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from livefit.jit import Ints
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.kafka import internals
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.pack import pack
from livefit_worker.kafka.topics import OutputTopic

ABORT_TIMEOUT_S = 1
MAX_QUEUED_BATCHES = 64
"""The producer's own queue has no limit."""


class Sender:
    """Sends whole batches, and checks what became of each."""

    def __init__(self, producer: KafkaProducer, timeout_s: float) -> None:
        self._producer, self._timeout_s = producer, timeout_s
        self._deliveries: deque[internals.Delivery] = deque()

    def send(
        self,
        output: OutputTopic,
        partition: int,
        keys: BinaryArray,
        values: BinaryArray,
        timestamps: Ints | None = None,
        headers: BinaryArray | None = None,
    ) -> None:
        if timestamps is None:
            timestamps = np.full(len(values.starts), time.time_ns() // 1_000_000)
        for batch in pack(keys, values, timestamps, output.max_batch_bytes, headers):
            self._begin()
            self._confirm(leave=MAX_QUEUED_BATCHES - 1)
            to = output.beside(partition)
            self._deliveries.append(internals.Delivery(self._producer, to, batch))

    def flush(self) -> None:
        self._confirm(leave=0)

    def close(self) -> None:
        internals.drop(self._producer)

    def _begin(self) -> None:
        pass

    def _confirm(self, leave: int) -> None:
        while len(self._deliveries) > leave:
            self._deliveries.popleft().confirm(self._timeout_s)


class Transactions(Sender):
    """Sends in transactions. After any error, close it and start from the committed state.

    Never abort and carry on: kafka-python would send the aborted offsets with the next commit.
    """

    def __init__(self, cluster: Cluster, transactional_id: str, timeout_s: float) -> None:
        self._cluster, self._id, self._open = cluster, transactional_id, False
        self._connect(timeout_s)

    def set_timeout(self, timeout_s: float) -> None:
        """Between transactions."""
        if timeout_s != self._timeout_s:
            self.close()
            self._connect(timeout_s)

    def _connect(self, timeout_s: float) -> None:
        timeout_ms = round(timeout_s * 1000)
        producer = self._cluster.producer(
            transactional_id=self._id, transaction_timeout_ms=timeout_ms
        )
        super().__init__(producer, timeout_s)
        try:
            # This also settles whatever the last producer of the same id left open.
            producer.init_transactions()
        except BaseException:
            self.close()
            raise

    def send_offsets(
        self, offsets: dict[TopicPartition, OffsetAndMetadata], generation: Any
    ) -> None:
        self._begin()
        if offsets:
            internals.send_offsets(self._producer, offsets, generation, self._timeout_s)

    def commit(self) -> None:
        self._begin()
        self.flush()  # kafka-python would commit without a batch that had failed
        internals.commit_transaction(self._producer, self._timeout_s)
        self._open = False

    def close(self) -> None:
        if self._open:  # or readers wait until it times out
            with contextlib.suppress(KafkaError):
                internals.abort_transaction(self._producer, ABORT_TIMEOUT_S)
        super().close()

    def _begin(self) -> None:
        if not self._open:
            self._producer.begin_transaction()
            self._open = True
