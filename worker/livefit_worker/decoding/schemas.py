"""How to read the messages of one registered schema."""

import json
from typing import TYPE_CHECKING, Any

from livefit.errors import Circumstance, LivefitError
from livefit_worker.decoding import connect
from livefit_worker.decoding.documents import parse_object
from livefit_worker.decoding.registry import HEADER_SIZE, UNFRAMED, Description, Registry
from livefit_worker.extras import needing

if TYPE_CHECKING:
    from livefit_worker.decoding.avro import AvroReader


class Schema:
    """Without a description, it reads JSON."""

    def __init__(self, description: Description | None = None, problem: str = "") -> None:
        self.avro: AvroReader | None = None
        self.logical_types: connect.LogicalTypes = {}
        self._problem = problem
        if description is None:
            return
        if description["type"] not in ("AVRO", "JSON"):
            self._problem = f"its schema is {description['type']}: send JSON or Avro"
            return
        self.logical_types = connect.logical_types(json.loads(description["texts"][-1]))
        if description["type"] == "AVRO":
            with needing("avro", "Avro"):
                from livefit_worker.decoding import avro
            self.avro = avro.AvroReader(description["texts"])

    @property
    def is_plain_json(self) -> bool:
        return not (self.avro or self.logical_types or self._problem)

    def read(self, message: bytes, is_framed: bool) -> Any:
        if self._problem:
            raise LivefitError(self._problem)
        header, body = message[: HEADER_SIZE * is_framed], message[HEADER_SIZE * is_framed :]
        return self.avro.read(body) if self.avro else parse_object(body, header)


class Schemas:
    def __init__(self, registry: Registry) -> None:
        self._registry, self._by_id = registry, {UNFRAMED: Schema()}

    def __getitem__(self, id_: int) -> Schema:
        if id_ not in self._by_id:
            if description := self._registry.describe(id_):
                self._by_id[id_] = Schema(description)
            elif self._registry.url:
                return Schema(problem=Circumstance("the registry does not know its schema id"))
        return self._by_id.get(id_, self._by_id[UNFRAMED])
