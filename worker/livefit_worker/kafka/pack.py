"""Columns of keys and values to finished record batches."""

import struct
from collections.abc import Iterator

import numpy as np
from crc32c import crc32c

from livefit.errors import LivefitError
from livefit.jit import Bytes, Ints, inner_kernel, kernel
from livefit_worker.columns.binary import NULL, BinaryArray, copy_bytes
from livefit_worker.kafka import wire
from livefit_worker.kafka.wire import varint_size, write_varint

MAX_OVERHEAD = wire.HEADER_SIZE + 3 + 4 * 5
"""The most that a batch of one record adds to its key and value."""

_MAX_DELTA = 1 << 60
_HEADER = struct.Struct(">qiibIhiqqqhii")
_PRODUCER = struct.Struct(">qhi")

Column = tuple[Bytes, Ints, Ints]


class PackedBatch:
    """A record batch that lacks only its producer's identity, which is known as it is sent."""

    def __init__(self, data: Bytes, timestamps: Ints) -> None:
        self.data, self.count = data.data, len(timestamps)
        length, times = len(data) - wire.LEADER_EPOCH, (timestamps[0], timestamps.max())
        fields = 0, length, -1, 2, 0, 0, self.count - 1, *times, -1, -1, -1, self.count
        _HEADER.pack_into(self.data, 0, *fields)

    def sign(self, producer_id: int, epoch: int, sequence: int, transactional: bool) -> None:
        _PRODUCER.pack_into(self.data, wire.PRODUCER_ID, producer_id, epoch, sequence)
        struct.pack_into(">h", self.data, wire.ATTRIBUTES, wire.TRANSACTIONAL * transactional)
        struct.pack_into(">I", self.data, wire.CRC, crc32c(self.data[wire.ATTRIBUTES :]))


def pack(
    keys: BinaryArray,
    values: BinaryArray,
    timestamps: Ints,
    max_bytes: int,
    headers: BinaryArray | None = None,
) -> Iterator[PackedBatch]:
    """As few batches as will hold the records, in order. `headers` are as on the wire."""
    if headers is None:
        headers = BinaryArray(b"", keys.starts, np.full(len(timestamps), NULL))
    done = 0
    while done < len(values.starts):
        buffer, rest = np.empty(max_bytes, np.uint8), slice(done, None)
        columns = (column.take(rest).parts for column in (keys, values, headers))
        count, size = _fill(buffer, np.ascontiguousarray(timestamps[rest]), *columns)
        if not count:
            raise LivefitError(
                f"a message of {values.lengths[done]:,} bytes does not fit the output topic whose "
                f"max.message.bytes is {max_bytes:,}: raise that"
            )
        yield PackedBatch(buffer[:size], timestamps[rest][:count])
        done += count


@kernel
def _fill(
    buffer: Bytes, times: Ints, keys: Column, values: Column, headers: Column
) -> tuple[int, int]:
    """Write records after the header until the buffer is full: their count and its size."""
    at = wire.HEADER_SIZE
    for i in range(len(times)):
        delta, header_size = times[i] - times[0], headers[2][i]
        if not -_MAX_DELTA < delta < _MAX_DELTA:
            return i, at
        size = 1 + varint_size(delta) + varint_size(i) + max(header_size, 1)
        size += _field_size(keys[2][i]) + _field_size(values[2][i])
        if at + varint_size(size) + size > len(buffer):
            return i, at
        at = write_varint(buffer, at, size)
        buffer[at] = 0  # no attributes
        at = write_varint(buffer, write_varint(buffer, at + 1, delta), i)
        at = _write_field(values, i, buffer, _write_field(keys, i, buffer, at))
        if header_size > 0:
            at = copy_bytes(headers[0], headers[1][i], header_size, buffer, at)
        else:
            at = write_varint(buffer, at, 0)
    return len(times), at


@inner_kernel
def _field_size(length: int) -> int:
    return varint_size(length) + max(length, 0)


@inner_kernel
def _write_field(column: Column, i: int, buffer: Bytes, at: int) -> int:
    data, starts, lengths = column
    return copy_bytes(data, starts[i], lengths[i], buffer, write_varint(buffer, at, lengths[i]))
