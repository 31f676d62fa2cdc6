"""Opening a data file, whatever its format."""

import contextlib
import io
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, cast

from livefit.errors import LivefitError
from livefit_worker.batch import Batch
from livefit_worker.files.delimited import CsvSource
from livefit_worker.files.json_lines import JsonLinesSource
from livefit_worker.files.parquet import ParquetSource
from livefit_worker.settings import MESSAGE_KEY, MESSAGE_TIME, ModelSettings

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_UNREADABLE = {
    b"\x1f\x8b": "compressed with gzip: pipe it through zcat, and give - as the file",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: pipe it through zstdcat, and give - as the file",
    b"PK\x03\x04": "a workbook or a zip archive: save the data as CSV",
    b"\xff\xfe": "UTF-16 text: save it as UTF-8",
    b"\xfe\xff": "UTF-16 text: save it as UTF-8",
}


class Source(Protocol):
    model: ModelSettings  # with `.` spelt out

    def batches(self) -> Iterator[Batch]: ...

    def absent_field(self) -> str | None:
        """Name a field that the records seem to lack, where there was no header to check."""


@contextlib.contextmanager
def open_source(path: Path, model: ModelSettings) -> Iterator[Source]:
    for field in {MESSAGE_KEY, MESSAGE_TIME}.intersection(model.fields):
        raise LivefitError(f"{field} is part of a Kafka message: for a file, name a field")
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
        stream = cast(io.BufferedReader, file)
        if stream.peek().startswith(_BYTE_ORDER_MARK):
            stream.read(len(_BYTE_ORDER_MARK))
        yield _source_for(path, stream, model)


def _source_for(path: Path, stream: io.BufferedReader, model: ModelSettings) -> Source:
    head = stream.peek()
    for mark, problem in _UNREADABLE.items():
        if head.startswith(mark):
            raise LivefitError(f"{path} is {problem}")
    if head.startswith(b"PAR1"):
        return ParquetSource(stream, model)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") and re.match(rb"\s*\[\s*\{", head):
        raise LivefitError(
            f"{path} is a JSON array: write one object on each line, as `jq -c .[]` does"
        )
    if path.suffix.lower() in (".jsonl", ".ndjson") or head.lstrip().startswith(b"{"):
        return JsonLinesSource(stream, model)
    return CsvSource(stream, model)
