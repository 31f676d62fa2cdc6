"""Rebuilding models from the state topic."""

import json
from collections import defaultdict

from pydantic import ValidationError

from livefit.learning.saving import HEAD, SHARDS_AT_ONCE, Changes
from livefit.learning.store import UNPLACED, Key
from livefit.models import Models
from livefit_worker.decoding.registry import Description
from livefit_worker.kafka import state
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.state import Definition, Progress, damaged, entries
from livefit_worker.kafka.topics import Names
from livefit_worker.records import Records


class Restorer:
    """Gathers whole commits. Load only when caught up: compaction leaves old commits partial."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self.progress: dict[int, Progress] = {}
        self.chunk_counts: state.ChunkCounts = {}
        self.schemas: dict[int, Description] = {}
        self.journals: dict[int, dict[int, bytes]] = defaultdict(dict)
        self._staged: dict[int, dict[str, Changes]] = defaultdict(lambda: defaultdict(dict))
        self._heads: dict[int, dict[Key, bytes | None]] = defaultdict(dict)  # not yet loaded
        self._other_parts: dict[int, dict[Key, dict[int, bytes]]] = defaultdict(dict)
        self._read_from: dict[int, float] = {}  # memory is newer than the records before

    def read(self, records: Records) -> None:
        for offset, (name, payload) in zip(records.offsets.tolist(), entries(records), strict=True):
            kind, *fields = name.split("/", 4)
            if kind == state.DEFINITION or offset < self._read_from.get(
                partition := int(fields[0]), 0
            ):
                continue
            if kind == state.PROGRESS:
                self._close_commit(partition, payload or b"")
                continue
            staged, place = self._staged[partition][kind], ((*fields, None)[3], int(fields[1]))
            if fields[2] == "0":
                staged[place] = payload
            elif payload:
                self.chunk_counts[kind, partition, *place] = int(fields[2]) + 1
                if earlier := staged.get(place):
                    staged[place] = earlier + payload

    def apply(self, partition: int, changes: Changes) -> None:
        heads, others = self._heads[partition], self._other_parts[partition]
        for (key, part), data in changes.items():
            if part == HEAD:
                heads[key] = data
            elif data is not None:
                others.setdefault(key, {})[part] = data
            elif others.get(key, {}).pop(part, None) and not others[key]:
                del others[key]

    def load(self) -> list[Key]:
        """Bring the models up to what was read. Returns the keys that changed."""
        changed = list[Key]()
        for partition in sorted(self._heads, reverse=True):  # so UNPLACED comes last
            heads = self._heads.pop(partition)
            changed += (keys := list(heads))
            for start in range(0, len(keys), SHARDS_AT_ONCE):
                self._load(
                    partition, {k: heads.pop(k) for k in keys[start : start + SHARDS_AT_ONCE]}
                )
        self._other_parts.pop(UNPLACED, None)
        return changed

    def take_over(self, partition: int) -> None:
        """Check a loaded partition. From now on, its state in memory is the newer."""
        progress = self.progress[partition]
        if (found := self._models.rows_learnt(partition)) != progress.rows:
            raise damaged(f"partition {partition} had {progress.rows:,} rows, and has {found:,}")
        self._models.router.clocks[partition] = progress.clock
        self._other_parts.pop(partition, None)
        self._read_from[partition] = float("inf")

    def follow(self, partition: int, offset: int) -> None:
        """Undo `take_over`, for a partition whose memory is what the topic has before `offset`."""
        self._read_from[partition] = offset
        if self._models.options.window or self._models.options.rivals:
            for parts in self._models.parts(partition):
                self.apply(partition, dict(parts))
            self._heads.pop(partition, None)

    def _load(self, partition: int, heads: dict[Key, bytes | None]) -> None:
        models, others, parts = self._models, self._other_parts[partition], {}
        for key, head in heads.items():
            if head is None and models.has_shard(key, partition):
                models.store.remove(models.store.slots[partition][key])
            elif head and not (partition == UNPLACED and key in models.store.leaders):
                parts[key, HEAD] = head
                if key in others:
                    parts |= {(key, part): data for part, data in others[key].items()}
        models.load(parts, partition)

    def _close_commit(self, partition: int, progress: bytes) -> None:
        try:
            self.progress[partition] = Progress.model_validate_json(progress)
        except ValidationError:
            raise damaged(f"the progress of partition {partition} is not readable") from None
        self._models.time_units.adopt(self.progress[partition].time_units)
        staged, journal = self._staged.pop(partition, {}), self.journals[partition]
        self.apply(partition, staged.get(state.SHARD, {}))
        for (_, part), data in staged.get(state.JOIN, {}).items():
            journal.pop(part, None)
            if data:
                journal[part] = data
        schemas = staged.get(state.SCHEMA, {}).items()
        self.schemas |= {id_: json.loads(data) for (_, id_), data in schemas if data}


def stored_definition(cluster: Cluster, names: Names) -> Definition | None:
    partitions = cluster.partitions(names.state)[:1]
    if not partitions:
        return None
    with Reader(cluster, partitions) as reader:
        for _, records in reader.to_end():
            for name, payload in entries(records):
                if name == state.DEFINITION and payload:
                    return Definition.model_validate_json(payload)
    return None
