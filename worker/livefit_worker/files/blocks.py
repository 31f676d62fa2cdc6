"""Reading a text stream in blocks of whole rows."""

import io
from collections.abc import Callable, Iterator

from livefit.errors import LivefitError

BLOCK_BYTES = 4 << 20
FIRST_BLOCK_BYTES = 8 << 10
"""Blocks start small, since a column is slow to read until it has shown its decimal mark."""
MAX_ROW_BYTES = 16 << 20


def blocks[Rows](
    stream: io.BufferedReader, split: Callable[[bytes], tuple[Rows, bytes]], start: bytes = b""
) -> Iterator[Rows]:
    """`split` returns the whole rows in some bytes, and the bytes left over."""
    rest, size = start, min(FIRST_BLOCK_BYTES, BLOCK_BYTES)
    while chunk := stream.read1(size):
        size = min(8 * size, BLOCK_BYTES)
        rows, rest = split(rest + chunk)
        yield rows
        if len(rest) > MAX_ROW_BYTES:
            raise LivefitError(_unfinished(rest, f"is longer than {MAX_ROW_BYTES >> 20} MiB"))
    rows, rest = split(rest + b"\n")
    yield rows
    if rest:
        raise LivefitError(_unfinished(rest, "never ends"))


def _unfinished(row: bytes, problem: str) -> str:
    start = row[:40].decode(errors="replace")
    return f"the row that starts {start!r} {problem}: is a quote left open?"
