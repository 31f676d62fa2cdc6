"""The latest records of a topic, at a bounded cost."""

from livefit_worker.columns.binary import BinaryArray
from livefit_worker.kafka.cluster import LATEST, Cluster
from livefit_worker.kafka.reader import Reader

TAIL_RECORDS = 4_000
TAIL_FETCH_BYTES = 1 << 20


class Tail:
    """Reads about TAIL_RECORDS between renewals, which of a fast topic is a sample."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._partitions = cluster, cluster.partitions(topic)
        self._reader = Reader(cluster, self._partitions, self._near_ends(), TAIL_FETCH_BYTES)
        self._allowance = TAIL_RECORDS

    def renew(self) -> None:
        self._reader.skip_to(self._near_ends())
        self._allowance = TAIL_RECORDS

    def poll(self) -> list[BinaryArray]:
        found = (
            [records.values for _, records in self._reader.poll(0)] if self._allowance > 0 else []
        )
        self._allowance -= sum(len(values.starts) for values in found)
        return [values.take(slice(-TAIL_RECORDS, None)) for values in found if len(values.starts)]

    def close(self) -> None:
        self._reader.close()

    def _near_ends(self) -> dict[int, int]:
        ends = self._cluster.offsets(self._partitions, LATEST, stable=True)
        return {number: end - TAIL_RECORDS for number, end in ends.items()}
