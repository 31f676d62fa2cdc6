"""How much one transaction may take and how long, so that it ends before it would time out."""

import time

FIRST_RECORDS, FEWEST_RECORDS, MOST_RECORDS = 5_000, 16, 500_000
MOST_RECORDS_IN_A_STEP, MOST_RECORDS_IN_A_MERGED_STEP = 60_000, 160_000
TIMEOUT_SHARE = 0.2
SNAPSHOT_BYTES_PER_S = 50e6
MAX_TIMEOUT_S = 900
"""Kafka's own default limit."""


def transaction_timeout_s(failover_s: float, snapshot_bytes: int, failed_commits: int) -> float:
    """Short, since a successor waits it out; but a snapshot must fit into one transaction."""
    timeout_s = failover_s * 2.0 ** min(max(failed_commits - 2, 0), 6)
    while timeout_s < snapshot_bytes / SNAPSHOT_BYTES_PER_S:
        timeout_s *= 2
    return min(timeout_s, MAX_TIMEOUT_S)


class TransactionBudget:
    """Limits the records in a transaction, by the pace at which the last ones went through."""

    def __init__(self, timeout_s: float) -> None:
        self._aim_s, self._records = TIMEOUT_SHARE * timeout_s, FIRST_RECORDS
        self._spent, self._started = 0, 0.0

    @property
    def step(self) -> int:
        return min(self._records, MOST_RECORDS_IN_A_STEP)

    def merged_step(self, partitions: int) -> int:
        """Larger for many partitions, since each part of a step has a cost of its own."""
        most = min(MOST_RECORDS_IN_A_STEP * max(partitions // 4, 1), MOST_RECORDS_IN_A_MERGED_STEP)
        return min(self._records, most)

    @property
    def is_spent(self) -> bool:
        return self._spent >= self._records

    @property
    def is_in_use(self) -> bool:
        return self._spent > 0

    def spend(self, records: int) -> None:
        self._started = self._started if self._spent else time.monotonic()
        self._spent += records

    def renew(self) -> tuple[int, float]:
        """At a commit. Returns what to tell `adapt` when that is done."""
        spent, self._spent = self._spent, 0
        return spent, self._started

    def adapt(self, spent: int, started: float) -> None:
        fitting = int(spent * self._aim_s / (time.monotonic() - started))
        if spent and fitting < spent:
            # By half at most, since one slow commit may be a snapshot or a passing fault.
            self._records = max(fitting, self._records // 2, FEWEST_RECORDS)
        elif spent:
            self._records = max(self._records, min(fitting, 4 * spent, MOST_RECORDS))
