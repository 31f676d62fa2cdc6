"""The records of the state topic, and rebuilding models from them.

| Key | Value, inside `livefit.envelope` |
|---|---|
| `definition/UUID` | `Definition`, as JSON. The first one in partition 0 counts |
| `shard/P`, `shard/P/KEY` | a model's shard for input partition P, from `Models.save` |
| `progress/P` | `Progress`, as JSON. It closes each commit's shards of P |
"""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator

from pydantic import BaseModel

from livefit.envelope import seal, unseal
from livefit.errors import LivefitError
from livefit.jit import Ints
from livefit.models import Key, Models
from livefit_worker.kafka.unpack import Records
from livefit_worker.spans import Spans


class Progress(BaseModel):
    """How far an input partition has been read, and what became of its records."""

    offset: int
    """The next to read. It is kept here because a group's offsets expire."""
    learnt: int = 0
    predictions: int = 0
    rejects: int = 0
    tombstones: int = 0


def describe(progress: Collection[Progress]) -> str:
    counts = ("predictions", "learnt", "rejects", "tombstones")
    return "Committed: " + ", ".join(
        f"{sum(getattr(p, c) for p in progress):,} {c}" for c in counts
    )


def snapshot(
    models: Models, partition: int, slots: Ints, progress: Progress
) -> tuple[Spans, Spans]:
    """The keys and values that record these shards and their partition's progress."""
    shards = models.save(slots)
    prefix = f"shard/{partition}"
    keys = [prefix if key is None else f"{prefix}/{key}" for key in shards]
    keys.append(f"progress/{partition}")
    values = [*shards.values(), progress.model_dump_json().encode()]
    return Spans.of(list(map(str.encode, keys))), Spans.of(list(map(seal, values)))


def entries(records: Records) -> Iterator[tuple[str, bytes]]:
    """The keys and payloads of state records."""
    for key, value in zip(records.keys.to_list(), records.values.to_list(), strict=True):
        name = key.decode(errors="replace")
        try:
            yield name, unseal(value)
        except LivefitError as error:
            raise damaged(f"record {name!r}: {error}") from None


def damaged(problem: str) -> LivefitError:
    return LivefitError(
        f"the state topic cannot be used ({problem}); `livefit reset` starts the pipeline afresh"
    )


class Restorer:
    """Loads state records into models, a whole commit at a time."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self._staged: dict[int, dict[Key, bytes]] = defaultdict(dict)
        self.progress: dict[int, Progress] = {}

    def apply(self, records: Records, skip: Container[int] = ()) -> list[Key]:
        """Returns the keys of the models that changed."""
        committed: dict[int, dict[Key, bytes]] = defaultdict(dict)
        for name, payload in entries(records):
            kind, number, *key = name.split("/", 2)
            if kind == "definition" or (partition := int(number)) in skip:
                continue
            if kind == "shard":
                self._staged[partition][key[0] if key else None] = payload
            else:
                committed[partition] |= self._staged.pop(partition, {})
                self.progress[partition] = Progress.model_validate_json(payload)
        for partition, shards in committed.items():
            self._models.load(shards, partition)
        return [key for shards in committed.values() for key in shards]

    def verify(self, partition: int) -> None:
        found = self._models.rows_learnt(partition)
        expected = self.progress[partition].learnt if partition in self.progress else 0
        if found != expected:
            raise damaged(
                f"partition {partition} learnt {expected:,} rows; its models hold {found:,}"
            )
