"""The schemas of what livefit publishes, beside the model document (`livefit.documents.Fit`)."""

import base64
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict


class Origin(BaseModel):
    """Where a record came from: `partition` and `offset`, or the `row` of a file, from 1."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    partition: int | None = None
    offset: int | None = None
    row: int | None = None


class PredictionMessage(Origin):
    """Written a column at a time by `Pipeline.step`; the tests hold the two together."""

    key: str | None
    id: str | None = None
    prediction: float | None
    lower: float | None
    upper: float | None
    actual: float | None
    n: int
    status: Literal["ok", "undetermined", "missing_feature"]


class Reject(Origin):
    topic: str | None = None
    reason: str
    original: str
    encoding: Literal["utf-8", "base64"]
    size: int
    """Of the whole record, in bytes. `original` is a prefix when `truncated`."""
    truncated: bool

    @classmethod
    def of(cls, record: bytes, reason: str, keep: int | None = None, **origin: int | str) -> Self:
        kept = record[:keep]
        try:
            text = {"original": kept.decode(), "encoding": "utf-8"}
        except UnicodeError:
            text = {"original": base64.b64encode(kept).decode(), "encoding": "base64"}
        size = {"size": len(record), "truncated": len(kept) < len(record)}
        return cls.model_validate({"reason": reason, **text, **size, **origin})

    @property
    def original_bytes(self) -> bytes:
        return (
            self.original.encode() if self.encoding == "utf-8" else base64.b64decode(self.original)
        )

    def to_json(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()
