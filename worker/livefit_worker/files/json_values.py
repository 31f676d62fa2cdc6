"""JSON Lines, or a JSON array, decoded just as Kafka messages are."""

import io
import itertools
import re
from collections.abc import Iterator

import numpy as np

from livefit.errors import LivefitError
from livefit.jit import Bytes, Ints, kernel
from livefit_worker.columns.batch import Batch
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.files.blocks import blocks
from livefit_worker.files.header import refuse_message_parts
from livefit_worker.files.normalising import with_standard_dates
from livefit_worker.serde.decoder import SAMPLE_SIZE, Decoder
from livefit_worker.serde.json_parser import fields_of
from livefit_worker.settings.fields import Fields
from livefit_worker.settings.files import FileSettings

QUOTE, BACKSLASH, SPACE, COMMA, OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = b'"\\ ,{}[]'


class JsonSource:
    """Reads a file of JSON objects as batches."""

    partitions = None

    def __init__(self, stream: io.BufferedReader, settings: FileSettings, fields: Fields) -> None:
        self._settings = settings
        refuse_message_parts(fields)
        # An array, or objects that are spread over lines.
        is_spread = re.match(rb'\s*(\[\s*([{\]]|$)|\{\s*[\r\n]\s*")', stream.peek())
        found = _values(stream) if is_spread else blocks(stream, _split_lines)
        self._blocks: Iterator[BinaryArray] = (values for values in found if len(values.starts))
        self._decoder = Decoder(fields)

    def names(self) -> list[str]:
        head, first = list[BinaryArray](), list[bytes]()
        while len(first) < SAMPLE_SIZE and (values := next(self._blocks, None)):
            head.append(values)
            first += values.take(slice(SAMPLE_SIZE)).to_list()
        self._blocks = itertools.chain(head, self._blocks)
        return self._decoder.usual_fields(BinaryArray.of(first))

    def batches(self, fields: Fields) -> Iterator[Batch]:
        self._decoder = Decoder(fields)
        return with_standard_dates(map(self._decoder.decode, self._blocks), self._settings, fields)

    def messages(self, key: str | None) -> Iterator[BinaryArray]:
        return self._blocks

    cells = staticmethod(fields_of)

    def absent_field(self) -> str | None:
        return self._decoder.absent_field()


def _split_lines(data: bytes) -> tuple[BinaryArray, bytes]:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = BinaryArray.of_lines(data)
    filled = lines.array[lines.starts] > SPACE
    filled[~filled] = [bool(line.strip()) for line in lines.take(~filled).to_list()]
    return lines.take(filled), data[data.rfind(b"\n") + 1 :]


def _values(stream: io.BufferedReader) -> Iterator[BinaryArray]:
    """The values of a file, and in place of each array its elements."""
    is_open = np.zeros(1, bool)
    yield from blocks(stream, lambda data: _split_values(data, is_open))
    if is_open[0]:
        raise LivefitError("the JSON array never ends: the file was cut short")


def _split_values(data: bytes, is_open: np.ndarray | None = None) -> tuple[BinaryArray, bytes]:
    is_open = np.zeros(1, bool) if is_open is None else is_open
    found, end = _find_values(np.frombuffer(data, np.uint8), is_open)
    return BinaryArray(data, *found.T), data[end:]


@kernel
def _find_values(data: Bytes, is_open: np.ndarray) -> tuple[Ints, int]:
    """(start, length) of each whole value, and where the unfinished one starts.

    `is_open` carries from one block to the next whether an outermost array has yet to close.
    """
    values = np.empty((len(data) // 2 + 1, 2), np.int64)
    count = start = depth = 0
    quoted = escaped = False
    for at in range(len(data)):
        byte, end = data[at], -1
        if quoted:
            quoted, escaped = escaped or byte != QUOTE, not escaped and byte == BACKSLASH
        elif byte == QUOTE:
            quoted = True
        elif byte == OPEN_ARRAY and not depth and not is_open[0]:
            is_open[0], end = True, at
        elif byte == OPEN_OBJECT or byte == OPEN_ARRAY:
            depth += 1
        elif depth and (byte == CLOSE_OBJECT or byte == CLOSE_ARRAY):
            depth -= 1
            end = -1 if depth else at + 1
        elif not depth and (byte <= SPACE or byte == COMMA or byte == CLOSE_ARRAY):
            is_open[0], end = is_open[0] and byte != CLOSE_ARRAY, at
        if end > start:
            values[count, 0], values[count, 1] = start, end - start
            count += 1
        start = start if end < 0 else at + 1
    return values[:count], start
