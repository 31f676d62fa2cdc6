"""What a pipeline is, and how far each of its partitions has come."""

import contextlib
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition
from pydantic import (
    AliasChoices,
    BaseModel,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from livefit.eventtime import Watermark
from livefit_worker.pipeline import RunStatistics
from livefit_worker.settings.fields import KeyFormat
from livefit_worker.settings.model import ModelSettings

MAX_METADATA_BYTES = 4_096
"""Kafka's default limit on the text that goes with a committed offset."""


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

    def start(self, tp: TopicPartition, earliest: int) -> int:
        starts = self.starts if tp.topic == self.topic else self.label_starts
        return starts.get(tp.partition, earliest)


def positions(
    topics: list[str], progress: Mapping[int, Progress]
) -> dict[TopicPartition, Position]:
    return {
        TopicPartition(topic, partition): position
        for partition, done in progress.items()
        for topic, position in zip(topics, (done, done.labels), strict=False)
        if position
    }


class Position(BaseModel):
    """How far a partition of a topic has been read."""

    offset: int
    """The next to read. It is kept here because a group's offsets expire."""
    topic_id: str | None = None
    leader_epoch: int | None = None
    """Of the last record read, by which a log that has lost its end is known."""


class Labels(Position):
    """How far a partition of the labels topic has been read, and how its join stands."""

    watermark: Watermark = Field(Watermark(), validation_alias=AliasChoices("watermark", "clock"))
    waiting_rows: int = 0
    waiting_labels: int = 0
    partitioners: list[list[str] | None] = [None, None]
    """Those that fit the message keys seen so far, of the rows and of the labels."""


class Progress(Position, RunStatistics):
    """How far an input partition has been read, and what became of its records."""

    rows: int = 0
    """In the partition's shards, which a restore checks."""
    saved_offset: int | None = None
    """Where the stored shards stand, when they are behind: a restore learns the rest again."""
    is_published: bool = False
    """Whether the coefficients topic has all that this partition has learnt."""
    watermark: Watermark = Watermark()
    time: float | None = None
    """The event time that it has reached, if its keys may span partitions."""
    combined: dict[int, int] = {}
    """For other partitions, the offsets before which records may be in this one's shards."""
    placement: list[str] | None = None
    """The rules that put all of its keys here (`placement.py`), or None before the first key."""
    time_units: dict[str, str] | None = None
    key_format: KeyFormat | None = None
    """With the units, how the records since the snapshot were read."""
    labels: Labels | None = None
    has_own_schemas: bool = Field(True, exclude=True)
    """Formats 1 and 2 stored each schema with only one of the partitions that used it."""

    @model_validator(mode="before")
    @classmethod
    def _from_earlier_formats(cls, stored: Any) -> Any:
        if not isinstance(stored, dict) or "clock" not in stored:
            return stored
        labels = stored.get("labels") or {}
        counts = {name: labels.get(name, 0) for name in ("matched", "unlabelled")}
        return stored | counts | {"watermark": stored["clock"], "has_own_schemas": False}

    @property
    def positions(self) -> list[Position]:
        """In the order of `Definition.topics`."""
        return [self, *filter(None, [self.labels])]

    def as_metadata(self) -> str:
        """It goes with the group's offset, where other workers find it without the shards."""
        text = self.model_dump_json(exclude={"combined"}, exclude_defaults=True)
        return text if len(text.encode()) <= MAX_METADATA_BYTES else ""


def progress_in(
    commits: Mapping[TopicPartition, OffsetAndMetadata], topic: str
) -> dict[int, Progress]:
    """An offset that an earlier release or some tool has committed comes without any."""
    found = {}
    for tp, commit in commits.items():
        with contextlib.suppress(ValidationError):
            if tp.topic == topic:
                found[tp.partition] = Progress.model_validate_json(commit.metadata or "")
    return found


def describe(progress: Collection[Progress]) -> str:
    counts = ("predictions", "learnt", "rejects", "tombstones")
    parts = [f"{sum(getattr(p, count) for p in progress):,} {count}" for count in counts]
    unlearnt = sum((Counter(p.unlearnt) for p in progress), Counter[str]())
    parts += (f"{count:,} not learnt ({reason})" for reason, count in unlearnt.items())
    if joins := [p.labels for p in progress if p.labels]:
        parts += (
            f"{sum(p.matched for p in progress):,} labels matched",
            f"{sum(p.unlabelled for p in progress):,} rows never labelled",
            f"{sum(join.waiting_rows for join in joins):,} rows waiting",
            f"{sum(join.waiting_labels for join in joins):,} labels waiting",
        )
    return "Committed: " + ", ".join(parts)
