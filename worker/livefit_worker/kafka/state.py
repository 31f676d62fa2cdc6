"""The records of the state topic. Each value is inside a `livefit.envelope`.

| Key | Value |
|---|---|
| `definition` | `Definition`, as JSON, in partition 0 |
| `shard/P/PART/CHUNK[/KEY]` | a part of a model's shard for input partition P, or a tombstone |
| `progress/P` | `Progress`, as JSON. It closes each commit's shards of P |
"""

import re
from collections.abc import Collection, Iterator

from pydantic import BaseModel

from livefit.envelope import DamagedError, seal, unseal
from livefit.errors import LivefitError
from livefit.learning.expiry import Clock
from livefit.learning.saving import Changes
from livefit_worker.kafka.unpack import Records
from livefit_worker.settings import ModelSettings
from livefit_worker.spans import Spans

DEFINITION = "definition"
_KEY_ROOM_BYTES = 2_000
_OUR_KEYS = re.compile(rb"definition$|(shard|progress)/-?\d")


class ForeignTopicError(LivefitError):
    pass


class Definition(BaseModel):
    """What a pipeline is. Its first worker stores this, and every later one must agree."""

    topic: str
    model: ModelSettings
    """With `.` spelt out."""
    given_formula: str
    starts: dict[int, int]
    """The first offset of each partition. Those not listed start at their earliest."""
    loaded: str | None = None
    """The SHA-256 of the file that it started from."""
    has_unplaced: bool = False
    """Whether loaded models wait for their keys to show which partition is theirs."""


class Progress(BaseModel):
    """How far an input partition has been read, and what became of its records."""

    offset: int
    """The next to read. It is kept here because a group's offsets expire."""
    topic_id: str | None = None
    rows: int = 0
    """In the partition's shards, which a restore checks."""
    clock: Clock = Clock()
    learnt: int = 0
    predictions: int = 0
    rejects: int = 0
    tombstones: int = 0


def describe(progress: Collection[Progress]) -> str:
    counts = ("predictions", "learnt", "rejects", "tombstones")
    return "Committed: " + ", ".join(
        f"{sum(getattr(p, c) for p in progress):,} {c}" for c in counts
    )


def definition_record(definition: bytes) -> tuple[Spans, Spans]:
    return Spans.of([DEFINITION.encode()]), Spans.of([seal(definition)])


def snapshot(
    partition: int, changes: Changes, progress: Progress, max_batch_bytes: int
) -> tuple[Spans, Spans]:
    """The keys and values that record these changes and their partition's progress."""
    chunk_bytes = max(max_batch_bytes - _KEY_ROOM_BYTES, _KEY_ROOM_BYTES)
    names, values = [], list[bytes | None]()
    for (key, part), data in changes.items():
        for chunk, start in enumerate(range(0, len(data) if data else 1, chunk_bytes)):
            names.append(f"shard/{partition}/{part}/{chunk}" + ("" if key is None else f"/{key}"))
            values.append(data and seal(data[start : start + chunk_bytes]))
    names.append(f"progress/{partition}")
    values.append(seal(progress.model_dump_json().encode()))
    return Spans.of(list(map(str.encode, names))), Spans.of(values)


def entries(records: Records) -> Iterator[tuple[str, bytes | None]]:
    """The keys and payloads of state records."""
    for key, value in zip(records.keys.to_list(), records.values.to_list(), strict=True):
        name = key.decode(errors="replace")
        if not _OUR_KEYS.match(key):
            raise ForeignTopicError("the state topic holds another program's data: change --name")
        try:
            yield name, unseal(value) if value else None
        except DamagedError as error:
            raise damaged(f"record {name!r}: {error}") from None


def damaged(problem: str) -> LivefitError:
    return LivefitError(
        f"the state topic cannot be used ({problem}); `livefit reset` starts the pipeline afresh"
    )
