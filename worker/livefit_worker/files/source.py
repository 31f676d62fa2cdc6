"""Opening a data file, whatever its format."""

import contextlib
import io
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol, cast

import pyarrow

from livefit.errors import LivefitError
from livefit_worker.columns.batch import Batch
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.extras import needing
from livefit_worker.files import blocks
from livefit_worker.files.charsets import as_utf8, stream_of
from livefit_worker.files.delimited import CsvSource
from livefit_worker.files.json_values import JsonSource
from livefit_worker.settings.cluster import RegistrySettings
from livefit_worker.settings.fields import Fields
from livefit_worker.settings.files import FileSettings

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_PARQUET = rb"PAR1(?![^\0-\x08\x0e-\x1f\r\n]*[\r\n])"
"""Its mark, unless that only starts a line of text."""
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Source(Protocol):
    """An open data file of any format."""

    @property
    def partitions(self) -> int | None:
        """Of the topic, for a recording."""

    def names(self) -> list[str]:
        """The fields that `.` may stand for."""

    def batches(self, fields: Fields) -> Iterator[Batch]:
        """A mistake that shows before the first row is raised by this call itself."""

    def messages(self, key: str | None) -> Iterator[BinaryArray]:
        """Each row as a JSON object."""

    def cells(self, original: bytes) -> dict[str, Any]:
        """All the fields of one row, given its `Batch.original`. None of them is checked."""

    def absent_field(self) -> str | None:
        """Name a field that the records seem to lack, where there was no header to check."""


@contextlib.contextmanager
def open_source(path: Path, settings: FileSettings, fields: Fields) -> Iterator[Source]:
    """A table's header is known by its having the `fields`."""
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
        yield _source_for(path, cast(io.BufferedReader, file), settings, fields)


def _source_for(
    path: Path, stream: io.BufferedReader, settings: FileSettings, fields: Fields
) -> Source:
    for mark, compression in _COMPRESSIONS.items():
        if stream.peek().startswith(mark):
            stream = stream_of(_chunks(pyarrow.input_stream(stream, compression).read, path))
    if re.match(_PARQUET, stream.peek()):
        from livefit_worker.files import parquet, recording

        file = parquet.open_parquet(stream)
        if recording.is_recording(file):
            registry = settings if isinstance(settings, RegistrySettings) else None
            return recording.Recording(file, fields, registry)
        return parquet.ParquetSource(file, fields)
    if stream.peek().startswith(_WORKBOOKS):
        with needing("xlsx", "a workbook"):
            from livefit_worker.files.workbook import sheet_as_csv

        return CsvSource(stream_of(sheet_as_csv(stream, settings.sheet, fields)), settings, fields)
    text = as_utf8(_chunks(stream.read1, path), settings.encoding)
    is_json = re.match(rb"\s*(\{|\[\s*([{\]]|$))", text.peek())
    if is_json or {".jsonl", ".ndjson"}.intersection(map(str.lower, path.suffixes)):
        return JsonSource(text, settings, fields)
    return CsvSource(text, settings, fields)


def _chunks(read: Callable[[int], bytes], path: Path) -> Iterator[bytes]:
    try:
        yield from iter(lambda: read(max(blocks.BLOCK_BYTES, io.DEFAULT_BUFFER_SIZE)), b"")
    except OSError as error:
        raise LivefitError(f"{path} is damaged or cut short: {error}") from None
