"""When to store a partition's changed shards.

With many keys, they outweigh the records that changed them. So they may be left behind the offsets,
as long as reading those records again would give just the same.
"""

import time
from dataclasses import dataclass, field

INPUT_SHARE = 0.5
SPARE_BYTES_PER_S = 1 << 20
MAX_AGE_S = 30
IDLE_S = 1


@dataclass
class SnapshotLag:
    """What a partition has handled since its last snapshot."""

    offset: int  # of that snapshot
    records: int = 0
    input_bytes: int = 0
    is_repeatable: bool = True
    since: float = field(default_factory=time.monotonic)
    _latest: float = 0

    def add(self, records: int, input_bytes: int, is_repeatable: bool) -> None:
        self.records += records
        self.input_bytes += input_bytes
        self.is_repeatable &= is_repeatable
        self._latest = time.monotonic()

    def is_due(self, shards: int, shard_bytes: int) -> bool:
        now = time.monotonic()
        age_s, most_bytes = now - self.since, min(self.records, shards) * shard_bytes
        is_cheap = most_bytes <= max(
            INPUT_SHARE * self.input_bytes, SPARE_BYTES_PER_S * max(age_s, 0.05)
        )
        return (
            is_cheap or not self.is_repeatable or age_s > MAX_AGE_S or now - self._latest > IDLE_S
        )
