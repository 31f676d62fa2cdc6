"""The schemas of what livefit publishes, beside the model document (`Fit`)."""

import base64
import sys
from typing import Any, Literal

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
    z_score: float | None
    n: int
    status: Literal["ok", "undetermined", "missing_feature"]
    exact: float | None = None
    """This and the next two are there for the learners that run but do not publish."""
    river_sgd: float | None = None
    river_bayes: float | None = None


class Reject(Origin):
    topic: str | None = None
    reason: str
    original: str
    encoding: Literal["utf-8", "base64"]
    size: int
    """Of the whole record, in bytes. `original` is a prefix when `truncated`."""
    truncated: bool

    @classmethod
    def encode(
        cls, record: bytes, reason: str, origin: dict[str, Any], max_bytes: int = sys.maxsize
    ) -> bytes:
        """As JSON, with as much of the record as fits."""
        kept = record[:max_bytes]
        while True:
            try:
                text = {"original": kept.decode(), "encoding": "utf-8"}
            except UnicodeError:
                text = {"original": base64.b64encode(kept).decode(), "encoding": "base64"}
            size = {"size": len(record), "truncated": len(kept) < len(record)}
            reject = cls.model_validate({"reason": reason, **text, **size, **origin})
            encoded = reject.model_dump_json(exclude_none=True).encode()
            if len(encoded) <= max_bytes or not kept:
                return encoded
            kept = kept[: len(kept) // 2]

    @property
    def original_bytes(self) -> bytes:
        return (
            self.original.encode() if self.encoding == "utf-8" else base64.b64decode(self.original)
        )
