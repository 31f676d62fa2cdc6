"""Inflating a record batch into a buffer of fixed size, so that no batch can exhaust memory."""

from collections.abc import Callable

import cramjam

_XERIAL_MARK, _XERIAL_HEADER_SIZE = b"\x82SNAPPY\x00", 16


def _snappy_into(data: memoryview, buffer: memoryview) -> int:
    """librdkafka sends one raw block; Java sends a header, then blocks that carry their size."""
    if data[: len(_XERIAL_MARK)] != _XERIAL_MARK:
        return cramjam.snappy.decompress_raw_into(data, buffer)
    at, size = _XERIAL_HEADER_SIZE, 0
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4])
        size += cramjam.snappy.decompress_raw_into(data[at + 4 : end], buffer[size:])
        at = end
    return size


_CODECS: dict[int, Callable[[memoryview, memoryview], int]] = {
    1: cramjam.gzip.decompress_into,
    2: _snappy_into,
    3: cramjam.lz4.decompress_into,
    4: cramjam.zstd.decompress_into,
}


def inflate_into(codec: int, data: memoryview, buffer: memoryview) -> int | None:
    """The inflated size; None when the data is malformed or does not fit."""
    if codec == 0 and len(data) <= len(buffer):
        buffer[: len(data)] = data
        return len(data)
    try:
        return _CODECS[codec](data, buffer) if codec in _CODECS else None
    except cramjam.DecompressionError:
        return None
