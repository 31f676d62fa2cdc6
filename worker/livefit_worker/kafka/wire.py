"""The layout of a Kafka record batch (magic 2), and its two kinds of integer."""

from livefit.jit import Bytes, inner_kernel

# Where each field of the header starts. Integers are big-endian.
BASE_OFFSET, LENGTH, LEADER_EPOCH, MAGIC, CRC, ATTRIBUTES = 0, 8, 12, 16, 17, 21
LAST_OFFSET_DELTA, BASE_TIMESTAMP, MAX_TIMESTAMP = 23, 27, 35
PRODUCER_ID, PRODUCER_EPOCH, BASE_SEQUENCE, RECORD_COUNT = 43, 51, 53, 57
HEADER_SIZE = 61

# The bits of the attributes.
COMPRESSION, LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 0x07, 0x08, 0x10, 0x20

MAX_VARINT_SIZE = 10


@inner_kernel
def read_int(data: Bytes, at: int, size: int) -> int:
    value = -1 if data[at] >= 0x80 else 0
    for i in range(size):
        value = value << 8 | int(data[at + i])
    return value


@inner_kernel
def read_varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A zigzag varint and where it ends, which is past `end` when it is malformed."""
    half = negative = 0
    for i in range(min(MAX_VARINT_SIZE, end - at)):
        bits = int(data[at + i]) & 0x7F
        if i == 0:
            half, negative = bits >> 1, bits & 1
        else:
            half |= bits << (7 * i - 1)
        if data[at + i] < 0x80:
            return half ^ -negative, at + i + 1
    return 0, end + 1


@inner_kernel
def varint_size(value: int) -> int:
    size, rest = 1, (value << 1 ^ value >> 63) >> 7
    while rest:
        size, rest = size + 1, rest >> 7
    return size


@inner_kernel
def write_varint(data: Bytes, at: int, value: int) -> int:
    """Returns where it ends. For lengths and deltas: `value` is far below 2**62."""
    rest = value << 1 ^ value >> 63
    while rest >= 0x80:
        data[at] = rest & 0x7F | 0x80
        at, rest = at + 1, rest >> 7
    data[at] = rest
    return at + 1
