"""A join's tables as numbered parts: a whole copy, then the changes since.

Each part is a byte that names its table, then a piece from `Waiting.take_changes`. When the changes
outweigh the copy, a new copy replaces all the earlier parts.
"""

from collections.abc import Mapping, Sequence

from livefit.joining.waiting import Waiting

MAX_PARTS = 5_000
SLACK_BYTES = 1 << 20
COPIES_OF_CHANGES = 3
ENTRY_BYTES = 40
"""About what an entry takes beside its numbers."""


class Journal:
    def __init__(self, tables: Sequence[Waiting]) -> None:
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

    def as_parts(self) -> dict[int, bytes]:
        """What loads as the stored parts do, and has their numbers, once all changes are taken."""
        pieces = [
            bytes([index]) + piece
            for index, table in enumerate(self._tables)
            for piece in table.take_changes(whole=True)
        ]
        # No stored piece is larger than these, so there are numbers enough.
        return dict(
            zip(self._parts, pieces + [b""] * (len(self._parts) - len(pieces)), strict=True)
        )

    def load(self, parts: Mapping[int, bytes]) -> None:
        for _, data in sorted(parts.items()):
            if data:
                self._tables[data[0]].load(data[1:])
        self._parts = range(min(parts, default=0), max(parts, default=-1) + 1)
        self._changed_bytes = sum(map(len, parts.values()))
