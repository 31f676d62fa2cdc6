"""Kernels that find the batches and records in fetched bytes. They trust no length."""

import numpy as np

from livefit.jit import Bytes, Ints, inner_kernel, kernel
from livefit_worker.columns.binary import NULL
from livefit_worker.kafka import wire
from livefit_worker.kafka.wire import read_int, read_varint

# The columns of a table of batches. START and END enclose the records.
START, END, COUNT, BASE_OFFSET, NEXT_OFFSET, LEADER_EPOCH = range(6)
MAGIC, CRC, ATTRIBUTES, TIMESTAMP, PRODUCER_ID = range(6, 11)

UNREADABLE = -1 << 40
"""In place of a count: the whole batch stands as one record."""

MIN_RECORD_SIZE = 7


@kernel
def batches(data: Bytes) -> Ints:
    """A row for each whole batch: the broker may cut off the last. A bad one has magic 0."""
    table = np.empty((len(data) // wire.HEADER_SIZE + 1, PRODUCER_ID + 1), np.int64)
    at = count = 0
    while at + wire.LEADER_EPOCH <= len(data):
        end = at + wire.LEADER_EPOCH + read_int(data, at + wire.LENGTH, 4)
        if end > len(data):
            break
        row = table[count]
        count += 1
        row[:] = 0
        row[BASE_OFFSET] = read_int(data, at + wire.BASE_OFFSET, 8)
        if end < at + wire.HEADER_SIZE or data[at + wire.RECORD_COUNT] >= 0x80:
            break
        row[START], row[END] = at + wire.HEADER_SIZE, end
        row[COUNT] = read_int(data, at + wire.RECORD_COUNT, 4)
        # Not the last record's offset: compaction may have removed that record.
        row[NEXT_OFFSET] = row[BASE_OFFSET] + read_int(data, at + wire.LAST_OFFSET_DELTA, 4) + 1
        row[LEADER_EPOCH] = read_int(data, at + wire.LEADER_EPOCH, 4)
        row[MAGIC] = data[at + wire.MAGIC]
        row[CRC] = read_int(data, at + wire.CRC, 4) & 0xFFFFFFFF
        row[ATTRIBUTES] = read_int(data, at + wire.ATTRIBUTES, 2)
        appended = row[ATTRIBUTES] & wire.LOG_APPEND_TIME
        row[TIMESTAMP] = read_int(
            data, at + (wire.MAX_TIMESTAMP if appended else wire.BASE_TIMESTAMP), 8
        )
        row[PRODUCER_ID] = read_int(data, at + wire.PRODUCER_ID, 8)
        at = end
    return table[:count]


@kernel
def records(data: Bytes, table: Ints, first_offset: int) -> tuple[Ints, int]:
    """Rows of offsets, timestamps, and starts and lengths of keys, values and headers.

    Also the offset of a malformed batch, or -1.
    """
    capacity = 0
    for batch in table:
        capacity += max(1, min(batch[COUNT], (batch[END] - batch[START]) // MIN_RECORD_SIZE))
    found, count = np.empty((8, capacity), np.int64), 0
    for batch in table:
        at, end = batch[START], batch[END]
        if batch[COUNT] == UNREADABLE:
            offset = max(batch[BASE_OFFSET], first_offset)
            _put(found, count, (offset, batch[TIMESTAMP], at, NULL, at, end - at, at, NULL))
            count += 1
        for _ in range(batch[COUNT]):
            record, at = _read_record(data, at, end, batch)
            if at > end:
                return found[:, :0], batch[BASE_OFFSET]
            if record[0] >= first_offset:
                _put(found, count, record)
                count += 1
        if batch[COUNT] > 0 and at != end:
            return found[:, :0], batch[BASE_OFFSET]
    return found[:, :count], -1


@inner_kernel
def _put(found: Ints, column: int, record: tuple[int, ...]) -> None:
    for row in range(len(record)):
        found[row, column] = record[row]


@inner_kernel
def _read_record(data: Bytes, at: int, limit: int, batch: Ints) -> tuple[tuple[int, ...], int]:
    """A record and where it ends, which is past `limit` when it is malformed."""
    start, size = _read_field(data, at, limit)
    end = start + size if size > 0 and start <= limit else start - 1
    timestamp, at = read_varint(data, start + 1, end)  # after a byte of unused attributes
    offset, at = read_varint(data, at, end)
    key_start, key_size = _read_field(data, at, end)
    value_start, value_size = _read_field(data, key_start + max(key_size, 0), end)
    headers = value_start + max(value_size, 0)
    if headers >= end:  # they take at least a byte
        end = limit + 1
    timestamp = batch[TIMESTAMP] + (0 if batch[ATTRIBUTES] & wire.LOG_APPEND_TIME else timestamp)
    offset += batch[BASE_OFFSET]
    return (
        offset,
        timestamp,
        key_start,
        key_size,
        value_start,
        value_size,
        headers,
        end - headers,
    ), end


@inner_kernel
def _read_field(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The start and size of bytes that carry their size. A bad size starts them past `end`."""
    size, at = read_varint(data, at, end)
    return (at, size) if NULL <= size <= end - at else (end + 1, NULL)
