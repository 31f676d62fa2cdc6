"""Parquet, a few thousand rows at a time."""

import contextlib
import functools
import io
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO

import polars as pl
import pyarrow
from pyarrow import parquet

from livefit.errors import LivefitError
from livefit_worker.columns.batch import Batch
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.files.header import match_columns, respelt
from livefit_worker.serde.cells import flat_table
from livefit_worker.serde.encoding import rows_as_json
from livefit_worker.serde.json_parser import fields_of
from livefit_worker.settings.fields import Fields

BATCH_ROWS = 32_768
_INDEX = "__index_level_"
"""pandas stores a frame's index as a column that its users never see."""


def open_parquet(stream: io.BufferedReader) -> parquet.ParquetFile:
    with reading():
        return parquet.ParquetFile(
            _seekable(stream), pre_buffer=False, page_checksum_verification=True
        )


class ParquetSource:
    """Reads a Parquet file as batches."""

    partitions = None

    def __init__(self, file: parquet.ParquetFile, fields: Fields) -> None:
        self._file, self._stored = file, flat_table(file.schema_arrow.empty_table()).column_names
        visible = ["" if name.startswith(_INDEX) else name for name in self._stored]
        self._names = respelt(visible, fields.names)
        match_columns(self._names, fields)

    def names(self) -> list[str]:
        return [name for name in self._names if name]

    def batches(self, fields: Fields) -> Iterator[Batch]:
        stored = {f: self._stored[i] for f, i in match_columns(self._names, fields).items()}

        def batch(rows: pyarrow.RecordBatch) -> Batch:
            table = flat_table(pyarrow.table(rows))
            columns = {field: _series(name, table[name]) for field, name in stored.items()}
            return Batch(len(rows), columns, {}, functools.partial(_as_json, rows))

        return map(batch, self._rows())

    def messages(self, key: str | None) -> Iterator[BinaryArray]:
        names = dict(zip(self._stored, self._names, strict=True))
        for rows in self._rows():
            kept = [name for name in rows.column_names if names.get(name, name)]
            yield rows_as_json(pl.DataFrame({names.get(n, n): _series(n, rows[n]) for n in kept}))

    cells = staticmethod(fields_of)

    def absent_field(self) -> None:
        return None

    def _rows(self) -> Iterator[pyarrow.RecordBatch]:
        with reading():
            yield from self._file.iter_batches(BATCH_ROWS)


def _series(name: str, column: pyarrow.Array | pyarrow.ChunkedArray) -> pl.Series:
    """Types that polars lacks become the text that they would be in a CSV."""
    kind = column.type
    if pyarrow.types.is_decimal(kind):
        return pl.Series(column.cast(pyarrow.string()))
    if zone := re.fullmatch(r"([+-])(\d\d):?(\d\d)", getattr(kind, "tz", None) or ""):
        in_utc = pl.Series(column.cast(pyarrow.timestamp(kind.unit)))
        local = in_utc.dt.offset_by(f"{zone[1].strip('+')}{zone[2]}h{zone[3]}m")
        return local.dt.to_string(f"%FT%T%.f{zone[0]}")
    try:
        return pl.Series(column)
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, TypeError, ValueError:
        raise LivefitError(f"the column {name!r} has a type that cannot be read: {kind}") from None


def _as_json(rows: pyarrow.RecordBatch, index: int) -> bytes:
    return json.dumps(rows.slice(index, 1).to_pylist()[0], default=str).encode()


def _seekable(stream: io.BufferedReader) -> IO[bytes]:
    """Parquet keeps its index at the end, so a pipe has to go to disk first."""
    if stream.seekable():
        return stream
    copy = tempfile.TemporaryFile()  # noqa: SIM115 (the reader owns it)
    shutil.copyfileobj(stream, copy)
    return copy


@contextlib.contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except pyarrow.ArrowException as error:
        raise LivefitError(f"the Parquet file cannot be read: {error}") from None
