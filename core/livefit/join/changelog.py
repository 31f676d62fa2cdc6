"""A join's buffers as numbered parts: a whole copy, then the changes since.

Each part is a byte that names its buffer, then a piece from `JoinBuffer.take_changes`. When the
changes outweigh the copy, a new copy replaces all the earlier parts.
"""

from collections.abc import Mapping, Sequence

from livefit.join.buffer import JoinBuffer

MAX_PARTS = 5_000
SLACK_BYTES = 1 << 20
COPIES_OF_CHANGES = 3
ENTRY_BYTES = 40
"""About what an entry takes beside its numbers."""


class JoinChangelog:
    """Turns the changes in a join's buffers into parts to store, and loads those again."""

    def __init__(self, tables: Sequence[JoinBuffer]) -> None:
        self._tables, self._parts, self._changed_bytes = tables, range(0), 0

    def take_changes(self) -> dict[int, bytes | None]:
        """None stands for a part that is gone."""
        live = sum(len(t) * (ENTRY_BYTES + 8 * t.numbers.shape[1]) for t in self._tables)
        is_bloated = self._changed_bytes > COPIES_OF_CHANGES * live + SLACK_BYTES
        whole = is_bloated or len(self._parts) > MAX_PARTS
        changes: dict[int, bytes | None] = dict.fromkeys(self._parts if whole else ())
        if whole:
            self._parts, self._changed_bytes = range(self._parts.stop, self._parts.stop), 0
        for index, table in enumerate(self._tables):
            for piece in table.take_changes(whole):
                changes[self._parts.stop] = bytes([index]) + piece
                self._parts = range(self._parts.start, self._parts.stop + 1)
                self._changed_bytes += 0 if whole else len(piece)
        return changes

    def forget_changes(self) -> None:
        """Where nothing is stored."""
        for table in self._tables:
            table.forget_changes()

    def load(self, parts: Mapping[int, bytes]) -> None:
        for _, data in sorted(parts.items()):
            if data:
                self._tables[data[0]].load(data[1:])
        self._parts = range(min(parts, default=0), max(parts, default=-1) + 1)
        self._changed_bytes = sum(map(len, parts.values()))
