"""What it takes to read the messages of one schema, in any format."""

from collections.abc import Iterable
from typing import Any, Protocol

import pyarrow

from livefit.errors import LivefitError
from livefit.jit import Ints
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.serde.json_parser import parse_object
from livefit_worker.serde.logical import LogicalTypes, logical_types


class Deserializer(Protocol):
    """Reads one message at a time and, where a library is quicker at that, many at once."""

    is_json: bool = False
    is_described: bool = True
    """Whether a schema says what its numbers and strings stand for."""
    logical_types: LogicalTypes
    """By path, for the values that `read` gives without their types."""

    def read(self, body: bytes, message: bytes, whole: bool = False) -> Any:
        """The value in a message's body. If `whole`, no byte may follow it."""

    def tables(self, bodies: BinaryArray) -> Iterable[tuple[Ints, pyarrow.Table, LogicalTypes]]:
        """Runs of messages by their indexes, with their columns' types. The rest go to `read`."""
        return ()


class JsonDeserializer(Deserializer):
    """Reads JSON, with the logical types of a JSON Schema or of Connect's envelope."""

    is_json = True

    def __init__(self, schema: Any = None) -> None:
        self.logical_types, self.is_described = logical_types(schema), bool(schema)

    def read(self, body: bytes, message: bytes, whole: bool = False) -> Any:
        try:
            return parse_object(body, message)
        except LivefitError:
            if message.startswith(b"{") and body != message:  # it only began as an envelope does
                return parse_object(message, message)
            raise


class Unreadable(Deserializer):
    """Rejects every message of a schema that cannot be used."""

    def __init__(self, problem: str) -> None:
        self.problem, self.logical_types = problem, LogicalTypes()

    def read(self, body: bytes, message: bytes, whole: bool = False) -> Any:
        raise LivefitError(self.problem)
