"""The records of the state topic. Each value is inside a `livefit.envelope`.

| Key | Value |
|---|---|
| `definition` | `Definition`, as JSON, in partition 0 |
| `shard/P/PART/CHUNK[/KEY]` | a part of a model's shard for input partition P, or a tombstone |
| `join/P/PART/CHUNK` | a part of the journal of P's waiting rows and labels, or a tombstone |
| `schema/P/ID/CHUNK` | a schema from the registry, as JSON, so that re-learning needs no registry |
| `progress/P` | `Progress`, as JSON. It closes each commit's records of P |
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from kafka import TopicPartition
from pydantic import BaseModel, field_validator

from livefit.envelope import DamagedError, seal, unseal
from livefit.errors import LivefitError
from livefit.learning.expiry import Clock
from livefit.learning.saving import Changes
from livefit.learning.store import Key
from livefit_worker.fields import KeyFormat
from livefit_worker.records import Records
from livefit_worker.settings.model import ModelSettings
from livefit_worker.spans import Spans

DEFINITION, PROGRESS, SHARD, JOIN, SCHEMA = "definition", "progress", "shard", "join", "schema"
_KEY_ROOM_BYTES = 2_000
_OUR_KEYS = re.compile(rb"definition$|progress/-?\d+$|(shard|join|schema)/-?\d+/-?\d+/\d+(/|$)")

ChunkCounts = dict[tuple[str, int, Key, int], int]
"""By kind, partition, key and part, for the parts that are stored in more than one chunk."""


class ForeignTopicError(LivefitError):
    pass


class Definition(BaseModel):
    """What a pipeline is. Its first worker stores this, and every later one must agree."""

    topic: str
    labels_topic: str | None = None
    model: ModelSettings
    """With `.` spelt out."""
    given_formula: str
    given_start: str | None = None
    """`--from` as its first worker had it: empty if it had none, and None if that is not known."""
    starts: dict[int, int]
    """The first offset of each partition. Those not listed start at their earliest."""
    label_starts: dict[int, int] = {}
    state_partitions: int | None = None
    """Any that are added later stay unused, so that no partition's records move."""
    loaded: str | None = None
    """The SHA-256 of the file that it started from."""
    has_unplaced: bool = False
    """Whether loaded models wait for their keys to show which partition is theirs."""

    @field_validator("model", mode="before")
    @classmethod
    def _keys_keep_their_names(cls, model: Any) -> Any:
        """A pipeline that names no key format has stored its models under the keys as text."""
        return {"key_format": "text"} | model if isinstance(model, dict) else model

    @property
    def topics(self) -> list[str]:
        return [self.topic, *filter(None, [self.labels_topic])]

    def offsets(self, progress: dict[int, "Progress"]) -> dict[TopicPartition, int]:
        return {
            TopicPartition(topic, partition): position.offset
            for partition, done in progress.items()
            for topic, position in zip(self.topics, done.positions, strict=False)
        }


class Position(BaseModel):
    offset: int
    """The next to read. It is kept here because a group's offsets expire."""
    topic_id: str | None = None
    leader_epoch: int | None = None
    """Of the last record read, by which a log that has lost its end is known."""


class Labels(Position):
    """How far a partition of the labels topic has been read, and how its join stands."""

    clock: Clock = Clock()
    matched: int = 0
    unlabelled: int = 0
    """Rows whose label never came."""
    waiting_rows: int = 0
    waiting_labels: int = 0
    hashings: list[list[str] | None] = [None, None]
    """The partitioners that fit the keys seen so far, of the rows and of the labels."""


class Progress(Position):
    """How far an input partition has been read, and what became of its records."""

    rows: int = 0
    """In the partition's shards, which a restore checks."""
    saved_offset: int | None = None
    """Where the stored shards stand, when they are behind: a restore learns the rest again."""
    is_published: bool = False
    """Whether the coefficients topic has all that this partition has learnt."""
    clock: Clock = Clock()
    learnt: int = 0
    predictions: int = 0
    rejects: int = 0
    tombstones: int = 0
    statuses: dict[str, int] = {}
    """The predictions, by status."""
    unlearnt: dict[str, int] = {}
    """The rows that were predicted and not learnt, by `livefit.stepping.UNLEARNT`."""
    time_units: dict[str, str] | None = None
    key_format: KeyFormat | None = None
    """With the units, how the records since the snapshot were read."""
    labels: Labels | None = None

    @property
    def positions(self) -> list[Position]:
        """In the order of `Definition.topics`."""
        return [self, *filter(None, [self.labels])]


def describe(progress: Collection[Progress]) -> str:
    counts = ("predictions", "learnt", "rejects", "tombstones")
    parts = [f"{sum(getattr(p, count) for p in progress):,} {count}" for count in counts]
    unlearnt = sum((Counter(p.unlearnt) for p in progress), Counter[str]())
    parts += (f"{count:,} not learnt ({reason})" for reason, count in unlearnt.items())
    if joins := [p.labels for p in progress if p.labels]:
        counts = ("matched", "unlabelled", "waiting_rows", "waiting_labels")
        names = ("labels matched", "rows never labelled", "rows waiting", "labels waiting")
        totals = (sum(getattr(join, count) for join in joins) for count in counts)
        parts += map("{:,} {}".format, totals, names)
    return "Committed: " + ", ".join(parts)


def definition_record(definition: Definition) -> tuple[Spans, Spans]:
    return Spans.of([DEFINITION.encode()]), Spans.of([seal(definition.model_dump_json().encode())])


def progress_record(partition: int, progress: Progress) -> tuple[Spans, Spans]:
    key, value = f"{PROGRESS}/{partition}", progress.model_dump_json()
    return Spans.of([key.encode()]), Spans.of([seal(value.encode())])


def part_records(
    kind: str, partition: int, changes: Changes, max_batch_bytes: int, counts: ChunkCounts
) -> tuple[Spans, Spans]:
    """Keys and values, with tombstones for the chunks that a part no longer has."""
    size = max(max_batch_bytes - _KEY_ROOM_BYTES, _KEY_ROOM_BYTES)
    names, values = [], list[bytes | None]()
    for (key, part), data in changes.items():
        suffix, data = "" if key is None else f"/{key}", data or b""
        chunks, stored = -(-len(data) // size), counts.pop((kind, partition, key, part), 1)
        if chunks > 1:
            counts[kind, partition, key, part] = chunks
        for chunk in range(max(chunks, stored)):
            names.append(f"{kind}/{partition}/{part}/{chunk}{suffix}".encode())
            values.append(seal(data[chunk * size : (chunk + 1) * size]) if chunk < chunks else None)
    return Spans.of(names), Spans.of(values)


def entries(records: Records) -> Iterator[tuple[str, bytes | None]]:
    """The keys and payloads of state records."""
    for reason in records.unreadable.values():
        raise damaged(reason)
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
