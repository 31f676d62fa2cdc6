"""Any text file as a stream of UTF-8."""

import io
from collections.abc import Iterator
from typing import Any

import webencodings

from livefit.errors import LivefitError
from livefit_worker.files import blocks

ENCODING_HINT = "the file is not UTF-8: name its encoding, as --encoding windows-1252"


def as_utf8(chunks: Iterator[bytes], encoding: str) -> io.BufferedReader:
    """A byte order mark overrules `encoding`. Bytes that do not decode are passed on."""
    if not webencodings.lookup(encoding):
        raise LivefitError(f"--encoding {encoding!r}: should be such as windows-1252 or shift_jis")
    return stream_of(_encoded(chunks, encoding))


def stream_of(chunks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Chunks(chunks), max(blocks.BLOCK_BYTES, io.DEFAULT_BUFFER_SIZE))


def _encoded(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        for text in webencodings.iter_decode(chunks, encoding, "surrogateescape")[0]:
            yield text.encode(errors="surrogateescape")
    except UnicodeError as error:
        raise LivefitError(f"the file's text is damaged: {error}") from None


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size
