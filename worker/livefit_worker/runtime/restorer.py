"""Rebuilding shards from the records of the state topic."""

import json
from collections import defaultdict
from collections.abc import Collection

from pydantic import ValidationError

from livefit.design.time_units import all_unix
from livefit.engine import Engine
from livefit.parts import HEAD, UNPLACED, Changes, Key
from livefit_worker.columns.records import Records
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.reader import Reader
from livefit_worker.runtime import changelog
from livefit_worker.runtime.changelog import damaged, entries
from livefit_worker.runtime.names import Names
from livefit_worker.runtime.state import Definition, Progress
from livefit_worker.serde.registry import Description

LOAD_BYTES, MAX_WAITING_BYTES = 4 << 20, 64 << 20


class Restorer:
    """Gathers commits to load once caught up, since compaction leaves old commits partial."""

    def __init__(self, engine: Engine, partitions: Collection[int] | None = None) -> None:
        """It takes the records of these input partitions, or of all, and the schemas of any."""
        self._engine, self._partitions = engine, partitions
        self.progress: dict[int, Progress] = {}
        self.chunk_counts: changelog.ChunkCounts = {}
        self._schemas: Changes = {}
        self.joins: dict[int, dict[int, bytes]] = defaultdict(dict)
        self._staged: dict[int, dict[str, Changes]] = defaultdict(lambda: defaultdict(dict))
        self._heads: dict[int, dict[Key, bytes | None]] = defaultdict(dict)  # not yet loaded
        self._other_parts: dict[int, dict[Key, dict[int, bytes]]] = defaultdict(dict)

    @property
    def schemas(self) -> dict[int, Description]:
        return {id_: json.loads(data) for (_, id_), data in self._schemas.items() if data}

    def read(self, records: Records) -> None:
        for name, payload in entries(records):
            kind, partition, key, part, chunk = changelog.parse(name)
            is_wanted = self._partitions is None or partition in self._partitions
            if kind == changelog.PROGRESS and is_wanted:
                self._read_progress(partition, payload or b"")
                self.close_commit(partition)
            elif kind == changelog.SCHEMA or (is_wanted and kind != changelog.DEFINITION):
                staged = (
                    self._schemas if kind == changelog.SCHEMA else self._staged[partition][kind]
                )
                if not chunk:
                    staged[key, part] = payload
                elif payload:
                    self.chunk_counts[kind, partition, key, part] = chunk + 1
                    if earlier := staged.get((key, part)):
                        staged[key, part] = earlier + payload

    def close_commit(self, partition: int) -> None:
        """Take what has been read of a partition for a whole commit."""
        staged, join = self._staged.pop(partition, {}), self.joins[partition]
        heads, others = self._heads[partition], self._other_parts[partition]
        for (key, part), data in staged.get(changelog.SHARD, {}).items():
            if part == HEAD:
                heads[key] = data
            elif data is not None:
                others.setdefault(key, {})[part] = data
            elif others.get(key, {}).pop(part, None) and not others[key]:
                del others[key]
        for (_, part), data in staged.get(changelog.JOIN, {}).items():
            join.pop(part, None)
            if data:
                join[part] = data

    def load_early(self) -> None:
        """Keep a restore from holding all shards twice, where one record is a whole shard.

        Such a record stands alone, so this is safe if the topic will be read to its end.
        """
        options, size = self._engine.options, self._engine.partition(UNPLACED).shard_bytes
        staged = (kinds[changelog.SHARD] for kinds in self._staged.values())
        waiting = sum(map(len, staged)) + sum(map(len, self._heads.values()))
        is_whole = not (options.window or options.added_learners or self.chunk_counts)
        if is_whole and waiting * size > MAX_WAITING_BYTES:
            for partition, kinds in self._staged.items():
                self._heads[partition] |= {k: v for (k, _), v in kinds.pop(changelog.SHARD).items()}
            self.load()

    def load(self) -> list[Key]:
        """Bring the shards up to what was read. Returns the keys that changed."""
        changed = list[Key]()
        for partition in sorted(self._heads, reverse=True):  # so UNPLACED comes last
            heads = self._heads.pop(partition)
            changed += (keys := list(heads))
            count = LOAD_BYTES // max(len(head or b" ") for head in [None, *heads.values()]) + 1
            for start in range(0, len(keys), count):
                self._load(partition, {key: heads.pop(key) for key in keys[start : start + count]})
        return changed

    def _load(self, partition: int, heads: dict[Key, bytes | None]) -> None:
        shards, others, parts = self._engine.partition(partition), self._other_parts[partition], {}
        for key, head in heads.items():
            if head is None and key in shards.slots:
                shards.remove(key, is_stored_already=True)
            elif head and not (partition == UNPLACED and key in self._engine):
                parts[key, HEAD] = head
                parts |= {(key, part): data for part, data in others.get(key, {}).items()}
            others.pop(key, None)  # a loaded window keeps its pages
        shards.load(parts)

    def _read_progress(self, partition: int, data: bytes) -> None:
        try:
            progress = self.progress[partition] = Progress.model_validate_json(data)
        except ValidationError:
            raise damaged(f"the progress of partition {partition} is not readable") from None
        if progress.time_units is None and (progress.rows or progress.saved_offset is not None):
            progress.time_units = all_unix(self._engine.options.time_fields)
        self._engine.time_units.adopt(progress.time_units or {})


def stored_definition(cluster: Cluster, names: Names) -> Definition | None:
    partitions = cluster.partitions(names.state)[:1]
    if not partitions:
        return None
    with Reader(cluster, partitions) as reader:
        for _, records in reader.to_end():
            for name, payload in entries(records):
                if name == changelog.DEFINITION and payload:
                    return Definition.model_validate_json(payload)
    return None
