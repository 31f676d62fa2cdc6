"""Many byte strings in one buffer, so that kernels can reach them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow
from numba import types

from livefit.jit import Bytes, Ints, inner_kernel, kernel, unsigned

NULL = -1
NEWLINE = ord("\n")

# From the C library, which does these several times as fast as a kernel's own loop.
memchr: Any = types.ExternalFunction("memchr", types.uintp(types.uintp, types.intc, types.uintp))
memcpy: Any = types.ExternalFunction("memcpy", types.uintp(types.uintp, types.uintp, types.uintp))


class BinaryArray(NamedTuple):
    """A column of byte strings, as offsets into one buffer."""

    data: bytes
    starts: Ints
    lengths: Ints  # NULL marks an absent string, which Kafka tells from an empty one

    @classmethod
    def of(cls, items: Sequence[bytes | None]) -> Self:
        lengths = np.array([NULL if item is None else len(item) for item in items], np.int64)
        sizes = np.maximum(lengths, 0)
        return cls(b"".join(filter(None, items)), sizes.cumsum() - sizes, lengths)

    @classmethod
    def of_lines(cls, data: bytes) -> Self:
        """Each line of `data`, less its closing newline, without which it does not count."""
        ends = _line_ends(np.frombuffer(data, np.uint8))
        starts = np.concatenate([[0], ends + 1])[:-1]
        return cls(data, starts, ends - starts)

    @classmethod
    def of_arrow(cls, column: pyarrow.Array | pyarrow.ChunkedArray) -> Self:
        array = pyarrow.table([column], ["_"])[0].cast(pyarrow.large_binary()).combine_chunks()
        _, ends, data = array.buffers()
        ends = np.frombuffer(ends, np.int64)[array.offset :][: len(array) + 1]
        return cls(bytes(data), ends[:-1].copy(), np.where(array.is_null(), NULL, np.diff(ends)))

    @property
    def array(self) -> Bytes:
        return np.frombuffer(self.data, np.uint8)

    @property
    def parts(self) -> tuple[Bytes, Ints, Ints]:
        """As kernels take them."""
        return self.array, np.ascontiguousarray(self.starts), np.ascontiguousarray(self.lengths)

    def item(self, index: int) -> bytes | None:
        start, length = self.starts[index], self.lengths[index]
        return None if length == NULL else self.data[start : start + length]

    def take(self, selection: np.ndarray | slice) -> Self:
        return self._replace(starts=self.starts[selection], lengths=self.lengths[selection])

    def to_list(self) -> list[bytes]:
        """The strings, with an absent one as empty."""
        data, ends = self.data, self.starts + np.maximum(self.lengths, 0)
        return [data[a:b] for a, b in zip(self.starts.tolist(), ends.tolist(), strict=True)]

    def to_arrow(self) -> pyarrow.Array:
        data, ends = _gather(*self.parts, 0)
        present = np.packbits(self.lengths != NULL, bitorder="little")
        buffers = [pyarrow.py_buffer(array) for array in (present, ends, data)]
        return pyarrow.Array.from_buffers(pyarrow.large_binary(), len(self.starts), buffers)

    def to_lines(self) -> Bytes:
        """The strings, each followed by a newline."""
        data, ends = _gather(*self.parts, 1)
        data[ends[1:] - 1] = NEWLINE
        return data


@kernel
def _line_ends(data: Bytes) -> Ints:
    ends, count, at, base = np.empty(len(data) // 64 + 1, np.int64), 0, 0, data.ctypes.data
    while at < len(data):
        found = memchr(base + unsigned(at), NEWLINE, len(data) - at)
        if not found:
            break
        if count == len(ends):
            ends = np.concatenate((ends, ends))
        ends[count] = found - base
        at, count = ends[count] + 1, count + 1
    return ends[:count]


@inner_kernel
def copy_bytes(source: Bytes, start: int, length: int, target: Bytes, at: int) -> int:
    """Returns where the copy ends."""
    if length > 0:
        memcpy(target.ctypes.data + unsigned(at), source.ctypes.data + unsigned(start), length)
    return at + max(length, 0)


@kernel
def _gather(data: Bytes, starts: Ints, lengths: Ints, gap: int) -> tuple[Bytes, Ints]:
    """The strings end to end, with a gap after each; and their ends, after a leading 0."""
    ends = np.zeros(len(starts) + 1, np.int64)
    for i in range(len(starts)):
        ends[i + 1] = ends[i] + max(lengths[i], 0) + gap
    gathered = np.empty(ends[-1], np.uint8)
    for i in range(len(starts)):
        copy_bytes(data, starts[i], lengths[i], gathered, ends[i])
    return gathered, ends
