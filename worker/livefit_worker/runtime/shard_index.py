"""Where the state topic has other workers' shards, at 32 bytes for each record."""

import polars as pl

from livefit.parts import Key

_SCHEMA = dict.fromkeys(("name", "key", "source", "offset"), pl.Int64)
RECENT_ENTRIES = 20_000


class ShardIndex:
    """The offset of the latest record of each part. Names and keys are kept only as hashes."""

    def __init__(self) -> None:
        self._table, self._live = pl.DataFrame(schema=_SCHEMA), 0
        self._recent: list[tuple[int, int, int, int | None]] = []

    def add(self, name: str, key: Key, source: int, offset: int | None) -> None:
        """Note a record from this partition of the state topic. A tombstone has no offset."""
        self._recent.append((hash(name), hash(key), source, offset))
        if len(self._recent) > RECENT_ENTRIES:
            self._gather()

    def find(self, keys: list[Key]) -> dict[int, list[int]]:
        """The offsets of these keys' records, in order, for each partition of the state topic."""
        self._gather()
        found = _latest(self._table.filter(self._table["key"].is_in(list(map(hash, keys)))))
        return dict(found.group_by("source").agg("offset").iter_rows())

    def _gather(self) -> None:
        if self._recent:
            self._table.extend(pl.DataFrame(self._recent, _SCHEMA, orient="row"))
            self._recent = []
        if len(self._table) > 2 * self._live + RECENT_ENTRIES:
            self._table = _latest(self._table)
            self._live = len(self._table)


def _latest(table: pl.DataFrame) -> pl.DataFrame:
    return table.unique("name", keep="last", maintain_order=True).drop_nulls("offset")
