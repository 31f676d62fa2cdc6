"""Rebuilding models from the state topic."""

from collections import defaultdict

from livefit.learning.saving import HEAD
from livefit.learning.store import UNPLACED, Key
from livefit.models import Models
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.state import DEFINITION, Definition, Progress, damaged, entries
from livefit_worker.kafka.topics import Names
from livefit_worker.kafka.unpack import Records


class Restorer:
    """Gathers whole commits. Load only when caught up: compaction leaves old commits partial."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self.progress: dict[int, Progress] = {}
        self._staged: dict[int, dict[tuple[Key, int], bytes | None]] = defaultdict(dict)
        self._shards: dict[int, dict[Key, dict[int, bytes]]] = defaultdict(dict)
        self._changed: dict[int, dict[Key, None]] = defaultdict(dict)
        self._taken_over: set[int] = set()

    def read(self, records: Records) -> None:
        for name, payload in entries(records):
            kind, *fields = name.split("/", 4)
            if kind == DEFINITION or (partition := int(fields[0])) in self._taken_over:
                continue
            if kind == "progress":
                self.progress[partition] = Progress.model_validate_json(payload or b"")
                self._close_commit(partition)
                continue
            staged, place = self._staged[partition], ((*fields, None)[3], int(fields[1]))
            if fields[2] == "0":
                staged[place] = payload
            elif (earlier := staged.get(place)) and payload:
                staged[place] = earlier + payload

    def load(self) -> list[Key]:
        """Bring the models up to what was read. Returns the keys that changed."""
        models, changed = self._models, list[Key]()
        for partition in sorted(self._changed, reverse=True):  # so UNPLACED comes last
            keys, shards = list(self._changed.pop(partition)), self._shards[partition]
            changed += keys
            for key in keys:
                if HEAD not in shards.get(key, ()) and models.has_shard(key, partition):
                    models.store.remove(models.store.slots[partition][key])
            if partition == UNPLACED:
                keys = [key for key in keys if key not in models.store.leaders]
            parts = {(key, p): data for key in keys for p, data in shards.get(key, {}).items()}
            models.load(parts, partition)
        self._shards.pop(UNPLACED, None)
        return changed

    def take_over(self, partition: int) -> None:
        """Check a loaded partition. From now on, its state in memory is the newer."""
        progress = self.progress[partition]
        if (found := self._models.rows_learnt(partition)) != progress.rows:
            raise damaged(f"partition {partition} had {progress.rows:,} rows, and has {found:,}")
        self._models.router.clocks[partition] = progress.clock
        self._shards.pop(partition, None)
        self._taken_over.add(partition)

    def _close_commit(self, partition: int) -> None:
        shards = self._shards[partition]
        for (key, part), data in self._staged.pop(partition, {}).items():
            self._changed[partition][key] = None
            parts = shards.setdefault(key, {})
            if data is None:
                parts.pop(part, None)
            else:
                parts[part] = data
            if not parts:
                del shards[key]


def stored_definition(cluster: Cluster, names: Names) -> Definition | None:
    partitions = cluster.partitions(names.state)[:1]
    if not partitions:
        return None
    with Reader(cluster, partitions) as reader:
        for _, records in reader.to_end():
            for name, payload in entries(records):
                if name == DEFINITION and payload:
                    return Definition.model_validate_json(payload)
    return None


def restore_all(cluster: Cluster, names: Names, models: Models) -> dict[int, Progress]:
    """Load every shard as last committed, outside any worker."""
    restorer = Restorer(models)
    with Reader(cluster, cluster.partitions(names.state)) as reader:
        for _, records in reader.to_end():
            restorer.read(records)
    restorer.load()
    restorer.progress.pop(UNPLACED, None)
    for partition in restorer.progress:
        restorer.take_over(partition)
    return restorer.progress
