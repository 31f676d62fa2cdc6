"""The partitions to which producers send keys, worked out for a batch at a time."""

import zlib

import numpy as np

from livefit.jit import Bytes, Ints, kernel
from livefit_worker.columns.binary import BinaryArray

JAVA, LIBRDKAFKA = PARTITIONERS = "murmur2", "crc32"

_WORD, _MIX, _SEED = 0xFFFFFFFF, 0x5BD1E995, 0x9747B28C
_CRC_TABLE = np.array([zlib.crc32(bytes([byte]), _WORD) ^ _WORD for byte in range(256)])


def partitions_of(keys: BinaryArray, partitioner: str, count: int) -> Ints:
    return _hashes(*keys.parts, partitioner == JAVA) % count


@kernel
def _hashes(data: Bytes, starts: Ints, lengths: Ints, is_murmur2: bool) -> Ints:
    hashes = np.empty(len(starts), np.int64)
    for i in range(len(starts)):
        start, end = starts[i], starts[i] + max(lengths[i], 0)
        if not is_murmur2:
            state = _WORD
            for at in range(start, end):
                state = _CRC_TABLE[(state ^ data[at]) & 0xFF] ^ (state >> 8)
            hashes[i] = state ^ _WORD
            continue
        state = _SEED ^ (end - start)
        for at in range(start, end, 4):
            word = 0
            for byte in range(min(4, end - at)):
                word |= data[at + byte] << (8 * byte)
            if end - at < 4:
                state = ((state ^ word) * _MIX) & _WORD
            else:
                word = (word * _MIX) & _WORD
                state = ((state * _MIX) ^ ((word ^ (word >> 24)) * _MIX)) & _WORD
        state = ((state ^ (state >> 13)) * _MIX) & _WORD
        hashes[i] = (state ^ (state >> 15)) & 0x7FFFFFFF
    return hashes
