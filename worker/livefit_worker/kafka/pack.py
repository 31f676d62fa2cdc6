"""Columns of keys and values to finished record batches."""

import struct
from collections.abc import Iterator

import numpy as np
from crc32c import crc32c

from livefit.errors import LivefitError
from livefit.jit import Bytes, Ints, kernel
from livefit_worker.kafka import wire
from livefit_worker.kafka.wire import varint_size, write_varint
from livefit_worker.spans import Spans, copy_bytes

MAX_OVERHEAD = wire.HEADER_SIZE + 3 + 4 * 5
"""The most that a batch of one record adds to its key and value."""

_HEADER = struct.Struct(">qiibIhiqqqhii")
_PRODUCER = struct.Struct(">qhi")

Column = tuple[Bytes, Ints, Ints]


class PackedBatch:
    """Whole but for the producer's identity, which is only known as it is sent."""

    def __init__(self, data: Bytes, count: int, timestamp_ms: int) -> None:
        self.data, self.count = data.data, count
        length, last = len(data) - wire.LEADER_EPOCH, count - 1
        _HEADER.pack_into(
            self.data,
            0,
            0,
            length,
            -1,
            2,
            0,
            0,
            last,
            timestamp_ms,
            timestamp_ms,
            -1,
            -1,
            -1,
            count,
        )

    def sign(self, producer_id: int, epoch: int, sequence: int, transactional: bool) -> None:
        _PRODUCER.pack_into(self.data, wire.PRODUCER_ID, producer_id, epoch, sequence)
        struct.pack_into(">h", self.data, wire.ATTRIBUTES, wire.TRANSACTIONAL * transactional)
        struct.pack_into(">I", self.data, wire.CRC, crc32c(self.data[wire.ATTRIBUTES :]))


def pack(keys: Spans, values: Spans, timestamp_ms: int, max_bytes: int) -> Iterator[PackedBatch]:
    """As few batches as will hold the records, in order."""
    done = 0
    while done < len(values.starts):
        buffer = np.empty(max_bytes, np.uint8)
        rest = slice(done, None)
        count, size = _fill(buffer, keys.take(rest).parts, values.take(rest).parts)
        if not count:
            raise LivefitError(
                f"a message of {values.lengths[done]:,} bytes does not fit the output topic whose "
                f"max.message.bytes is {max_bytes:,}: raise that"
            )
        yield PackedBatch(buffer[:size], count, timestamp_ms)
        done += count


@kernel
def _fill(buffer: Bytes, keys: Column, values: Column) -> tuple[int, int]:
    """Write records after the header until the buffer is full: their count and its size."""
    key_data, key_starts, key_sizes = keys
    value_data, value_starts, value_sizes = values
    at = wire.HEADER_SIZE
    for i in range(len(value_starts)):
        size = 3 + varint_size(i)
        for length in (key_sizes[i], value_sizes[i]):
            size += varint_size(length) + max(length, 0)
        if at + varint_size(size) + size > len(buffer):
            return i, at
        at = write_varint(buffer, at, size)
        buffer[at] = buffer[at + 1] = 0  # no attributes, and the batch's own timestamp
        at = write_varint(buffer, at + 2, i)
        at = write_varint(buffer, at, key_sizes[i])
        at = copy_bytes(key_data, key_starts[i], key_sizes[i], buffer, at)
        at = write_varint(buffer, at, value_sizes[i])
        at = copy_bytes(value_data, value_starts[i], value_sizes[i], buffer, at)
        at = write_varint(buffer, at, 0)  # no headers
    return len(value_starts), at
