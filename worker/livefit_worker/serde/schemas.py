"""A deserialiser for each schema that messages name. To add a format, add to `DESERIALIZERS`."""

import json
from collections.abc import Callable
from typing import Any

from livefit.errors import Circumstance, about_cell
from livefit.jit import Ints
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.extras import MissingExtraError, needing
from livefit_worker.serde.deserializer import Deserializer, JsonDeserializer, Unreadable
from livefit_worker.serde.framing import UNFRAMED, Envelopes, unframe
from livefit_worker.serde.registry import Registry


def _avro(texts: list[str]) -> Deserializer:
    with needing("avro", "Avro"):
        from livefit_worker.serde.avro import AvroDeserializer
    return AvroDeserializer(list(map(json.loads, texts)))


DESERIALIZERS: dict[str, Callable[[list[str]], Deserializer]] = {
    "JSON": lambda texts: JsonDeserializer(json.loads(texts[-1])),
    "AVRO": _avro,
}
"""By the registry's name for the format. Each takes the schemas referred to, then its own."""


class Schemas:
    """Finds each message's schema, in a registry or in its envelope, and its deserialiser."""

    def __init__(self, registry: Registry, opens_envelopes: bool) -> None:
        self._registry = registry
        self._by_id: dict[int, Deserializer] = {UNFRAMED: JsonDeserializer()}
        self._envelopes, self._opens_envelopes = Envelopes(), opens_envelopes

    def split(self, messages: BinaryArray) -> tuple[BinaryArray, Ints]:
        """The messages' bodies, and the ids of their schemas."""
        bodies, ids = unframe(messages)
        return self._envelopes.open(bodies, ids) if self._opens_envelopes else bodies, ids

    def __getitem__(self, id_: int) -> Deserializer:
        if id_ not in self._by_id:
            if id_ < UNFRAMED:
                self._by_id[id_] = _made(JsonDeserializer, self._envelopes.schemas[id_])
            elif description := self._registry.describe(id_):
                if not (make := DESERIALIZERS.get(description["type"])):
                    return Unreadable(f"its schema is {description['type']}: send JSON or Avro")
                self._by_id[id_] = _made(make, description["texts"])
            elif self._registry.url:
                return Unreadable(Circumstance("the registry does not know its schema id"))
        return self._by_id.get(id_, self._by_id[UNFRAMED])


def _made(make: Callable[[Any], Deserializer], schema: Any) -> Deserializer:
    try:
        return make(schema)
    except MissingExtraError:
        raise
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        return Unreadable(about_cell("its schema is malformed", error))
