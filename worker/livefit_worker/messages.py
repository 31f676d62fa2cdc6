"""The schemas of what livefit publishes, beside the model document (`Fit`)."""

import base64
import json
import sys
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict

from livefit.text import printable
from livefit_worker.columns.batch import Batch

WAITING_BYTES = 10_000
"""So much of a label is kept while it waits for its row."""


class Origin(BaseModel):
    """Where a record came from: `partition` and `offset`, or the `row` of a file, from 1."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    partition: int | None = None
    offset: int | None = None
    row: int | None = None


class PredictionMessage(Origin):
    """The message for each prediction. `Pipeline.step` writes it a column at a time."""

    key: str | None
    id: str | None = None
    prediction: float | None
    lower: float | None
    upper: float | None
    actual: float | None
    z_score: float | None
    n: int
    status: Literal["ok", "undetermined", "missing_feature", "extrapolated"]
    learning: str | None = None
    """One of `livefit.results.LEARNINGS`, where a row that is complete may go unlearnt."""
    exact: float | None = None
    """This and the next two are there for the learners that run but do not publish."""
    river_sgd: float | None = None
    river_bayes: float | None = None


class Reject(Origin):
    """The message that tells of a record which could not be used."""

    topic: str | None = None
    file: str | None = None
    """Only for a label from a second file."""
    reason: str
    original: str
    encoding: Literal["utf-8", "base64"]
    size: int
    """Of the whole record, in bytes. `original` is a prefix when `truncated`."""
    truncated: bool

    @property
    def original_bytes(self) -> bytes:
        return (
            self.original.encode() if self.encoding == "utf-8" else base64.b64decode(self.original)
        )


class DeadLetter(NamedTuple):
    """All that it takes to reject a record, now or later."""

    origin: dict[str, int]
    key: bytes | None
    record: bytes
    size: int

    @classmethod
    def of(cls, batch: Batch, index: int) -> Self:
        record = batch.original(index)
        return cls(batch.origin(index), batch.message_key(index), record, len(record))

    @classmethod
    def pack(cls, batch: Batch, index: int) -> bytes:
        origin, key, record, size = cls.of(batch, index)
        key = key and key[:WAITING_BYTES]
        head = json.dumps([origin, None if key is None else len(key), size]).encode()
        return b"".join([head, b"\n", key or b"", record[:WAITING_BYTES]])

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        head, _, rest = data.partition(b"\n")
        origin, key_size, size = json.loads(head)
        return cls(origin, None if key_size is None else rest[:key_size], rest[key_size:], size)

    def reject(self, reason: str, source: dict[str, str], max_bytes: int = sys.maxsize) -> bytes:
        """A `Reject` as JSON, with as much of the record as fits."""
        kept = self.record[:max_bytes]
        while True:
            try:
                text = {"original": kept.decode(), "encoding": "utf-8"}
            except UnicodeError:
                text = {"original": base64.b64encode(kept).decode(), "encoding": "base64"}
            size = {"size": self.size, "truncated": len(kept) < self.size}
            fields = {"reason": printable(str(reason)), **text, **size, **self.origin, **source}
            encoded = Reject.model_validate(fields).model_dump_json(exclude_none=True).encode()
            if len(encoded) <= max_bytes or not kept:
                return encoded
            kept = kept[: len(kept) // 2]
