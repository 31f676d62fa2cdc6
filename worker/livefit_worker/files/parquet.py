"""Parquet, a few thousand rows at a time."""

import contextlib
import functools
import io
import json
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO

import polars as pl
import pyarrow
from pyarrow import parquet

from livefit.errors import LivefitError
from livefit_worker.batch import Batch
from livefit_worker.files.header import match_columns
from livefit_worker.settings import ModelSettings

BATCH_ROWS = 32_768


class ParquetSource:
    def __init__(self, stream: io.BufferedReader, model: ModelSettings) -> None:
        with _reading():
            self._file = parquet.ParquetFile(_seekable(stream), pre_buffer=False)
        names = _flat(self._file.schema_arrow.empty_table()).column_names
        # pandas stores a frame's index as a column that its users never see.
        visible = ["" if name.startswith("__index_level_") else name for name in names]
        self.model, columns = match_columns(visible, model)
        self._names = {field: names[index] for field, index in columns.items()}

    def batches(self) -> Iterator[Batch]:
        with _reading():
            for rows in self._file.iter_batches(BATCH_ROWS):
                table = _flat(pyarrow.table(rows))
                columns = {field: pl.Series(table[name]) for field, name in self._names.items()}
                yield Batch(len(rows), columns, {}, functools.partial(_as_json, rows))

    def absent_field(self) -> None:
        return None


def _flat(table: pyarrow.Table) -> pyarrow.Table:
    """With the fields of structs as columns, under dotted paths."""
    while any(map(pyarrow.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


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
def _reading() -> Iterator[None]:
    try:
        yield
    except pyarrow.ArrowException as error:
        raise LivefitError(f"the Parquet file cannot be read: {error}") from None
