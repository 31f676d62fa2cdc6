"""What comes before a message's own fields, and tells its schema.

That is a schema registry's header, or the `schema` of Kafka Connect's envelope, which most messages
of a topic have byte for byte the same.
"""

import contextlib
import json
import re
from typing import Any

import numpy as np

from livefit.jit import Bytes, Ints, kernel
from livefit_worker.columns.binary import BinaryArray

HEADER_SIZE, UNFRAMED = 5, -1
MAX_ENVELOPES = 32
_OPENING = b'{"schema":'


def unframe(messages: BinaryArray) -> tuple[BinaryArray, Ints]:
    """Messages without their registry headers, and each one's schema id or UNFRAMED."""
    data, ids = messages.array, np.full(len(messages.starts), UNFRAMED)
    if not len(framed := starting_with(messages, b"\0", HEADER_SIZE - 1)):
        return messages, ids
    ids[framed] = data[messages.starts[framed, None] + np.arange(1, HEADER_SIZE)].view(">u4")[:, 0]
    skipped = HEADER_SIZE * (ids != UNFRAMED)
    return BinaryArray(messages.data, messages.starts + skipped, messages.lengths - skipped), ids


class Envelopes:
    """Opens Connect's envelopes. Each kind that has been met gets an id below UNFRAMED."""

    def __init__(self) -> None:
        self._heads: dict[bytes, int] = {}
        self.schemas: dict[int, Any] = {}

    def open(self, bodies: BinaryArray, ids: Ints) -> BinaryArray:
        """This sets the ids of the payloads. Any that stay shut are opened one at a time."""
        shut = starting_with(bodies, _OPENING, 1)
        if not len(
            shut := shut[bodies.array[bodies.starts[shut] + bodies.lengths[shut] - 1] == ord("}")]
        ):
            return bodies
        starts, lengths = bodies.starts.copy(), bodies.lengths.copy()
        for _ in range(MAX_ENVELOPES):
            if head := len(shut) and self._head_of(bodies.item(shut[0]) or b""):
                same = starting_with(bodies.take(shut), head, 1)
                ids[opened := shut[same]], shut = self._heads[head], np.delete(shut, same)
                starts[opened] += len(head)
                lengths[opened] -= len(head) + 1
            else:
                shut = shut[1:]
        return BinaryArray(bodies.data, starts, lengths)

    def _head_of(self, message: bytes) -> bytes:
        for head in filter(message.startswith, self._heads):
            return head
        with contextlib.suppress(ValueError, RecursionError):
            text = message.decode()[len(_OPENING) :]
            schema, end = json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))
            middle = re.match(r', ?"payload":', text[end:])
            if middle and isinstance(schema, dict | None) and len(self._heads) < MAX_ENVELOPES:
                head = _OPENING + text[: end + middle.end()].encode()
                self._heads[head] = UNFRAMED - 1 - len(self._heads)
                self.schemas[self._heads[head]] = schema
                return head
        return b""


def starting_with(messages: BinaryArray, start: bytes, more: int = 0) -> Ints:
    """The indexes of those that start so, and have at least so many `more` bytes."""
    return _starting_with(*messages.parts, np.frombuffer(start, np.uint8), len(start) + more)


@kernel
def _starting_with(data: Bytes, starts: Ints, lengths: Ints, start: Bytes, shortest: int) -> Ints:
    found, count = np.empty(len(starts), np.int64), 0
    for i in range(len(starts)):
        if lengths[i] >= shortest:
            difference = 0
            for at in range(len(start)):
                difference |= data[np.uint64(starts[i] + at)] ^ start[at]
            found[count] = i
            count += difference == 0
    return found[:count]
