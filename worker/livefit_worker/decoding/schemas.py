"""How to read the messages of one schema."""

import json
from typing import TYPE_CHECKING, Any, Self

from livefit.errors import Circumstance, LivefitError, about_cell
from livefit.jit import Ints
from livefit_worker.decoding.documents import parse_object
from livefit_worker.decoding.framing import UNFRAMED, Envelopes, unframe
from livefit_worker.decoding.logical import LogicalTypes, logical_types
from livefit_worker.decoding.registry import Description, Registry
from livefit_worker.extras import needing
from livefit_worker.spans import Spans

if TYPE_CHECKING:
    from livefit_worker.decoding.avro import AvroReader


class Schema:
    """Of JSON, unless it has `avro`. With a `problem`, its messages are rejects."""

    def __init__(
        self, document: Any = None, avro: "AvroReader | None" = None, problem: str = ""
    ) -> None:
        self.avro, self.problem, self.logical_types = avro, problem, LogicalTypes()
        self.is_described = bool(document or avro)
        try:
            self.logical_types = logical_types(document)
        except (LivefitError, RecursionError):
            self.problem = "its schema is malformed"

    @classmethod
    def registered(cls, description: Description) -> Self:
        kind, texts = description["type"], description["texts"]
        if kind not in ("JSON", "AVRO"):
            return cls(problem=f"its schema is {kind}: send JSON or Avro")
        if kind == "AVRO":
            with needing("avro", "Avro"):
                from livefit_worker.decoding import avro
        try:
            documents = list(map(json.loads, texts))
            return cls(documents[-1]) if kind == "JSON" else cls(avro=avro.AvroReader(documents))
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            return cls(problem=about_cell("its schema is malformed", error))

    def read(self, body: bytes, message: bytes) -> Any:
        if self.problem:
            raise LivefitError(self.problem)
        if self.avro:
            return self.avro.read(body)
        try:
            return parse_object(body, message)
        except LivefitError:
            if message.startswith(b"{") and body != message:  # it only began as an envelope does
                return parse_object(message, message)
            raise


class Schemas:
    def __init__(self, registry: Registry, opens_envelopes: bool) -> None:
        self._registry, self._by_id = registry, {UNFRAMED: Schema()}
        self._envelopes, self._opens_envelopes = Envelopes(), opens_envelopes

    def split(self, messages: Spans) -> tuple[Spans, Ints]:
        """The messages' bodies, and the ids of their schemas."""
        bodies, ids = unframe(messages)
        return self._envelopes.open(bodies, ids) if self._opens_envelopes else bodies, ids

    def __getitem__(self, id_: int) -> Schema:
        if id_ not in self._by_id:
            if id_ < UNFRAMED:
                self._by_id[id_] = Schema(self._envelopes.schemas[id_])
            elif description := self._registry.describe(id_):
                self._by_id[id_] = Schema.registered(description)
            elif self._registry.url:
                return Schema(problem=Circumstance("the registry does not know its schema id"))
        return self._by_id.get(id_, self._by_id[UNFRAMED])
