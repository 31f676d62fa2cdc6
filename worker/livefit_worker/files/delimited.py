"""CSV. Arrow parses all but the columns of plain numbers, which come with the rows."""

import io
import logging
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
import pyarrow
from pyarrow import csv

from livefit.errors import LivefitError
from livefit.jit import Bytes
from livefit.reports.tables import counted
from livefit_worker.batch import Batch
from livefit_worker.encoding import texts_as_json
from livefit_worker.fields import Fields
from livefit_worker.files.blocks import blocks
from livefit_worker.files.header import find_header, match_columns, respelt
from livefit_worker.files.rows import Rows, find_rows
from livefit_worker.files.text import ENCODING_HINT
from livefit_worker.files.tidying import Tidier, kinds
from livefit_worker.settings.files import FileSettings
from livefit_worker.spans import Spans

log = logging.getLogger(__name__)


class CsvSource:
    partitions = None

    def __init__(self, stream: io.BufferedReader, settings: FileSettings, fields: Fields) -> None:
        _, names, self._separator, read_ahead = find_header(stream, fields.needed)
        self._settings, self._names = settings, respelt(names, fields.names)
        self._width = len(names)
        match_columns(names, fields)
        self._stream, self._read_ahead = stream, read_ahead

    def names(self) -> list[str]:
        return [name for name in self._names if name]

    def batches(self, fields: Fields) -> Iterator[Batch]:
        tidier = Tidier(self._settings, self._separator, fields)
        return map(tidier.tidy, self._parsed(match_columns(self._names, fields), tidier.plain_mark))

    def messages(self, key: str | None) -> Iterator[Spans]:
        """A row that cannot be read goes as it is, for the worker to reject."""
        names, tidier = self.names(), None
        for batch in self._parsed(match_columns(self._names, Fields(names)), lambda field: None):
            tidier = tidier or Tidier(self._settings, self._separator, kinds(batch.columns, key))
            texts = texts_as_json(tidier.tidy(batch).columns, key).cast(pl.Binary).to_list()
            for index in batch.faults:
                texts[index] = batch.original(index)
            for reason, count in Counter(batch.faults.values()).items():
                log.warning("%s sent as written, to be rejected: %s", counted(count, "row"), reason)
            yield Spans.of(texts)

    def absent_field(self) -> None:
        return None

    def _parsed(
        self, columns: dict[str, int], mark: Callable[[str], str | None]
    ) -> Iterator[Batch]:
        """`mark` gives the decimal mark of a field that may be read straight to numbers."""

        def split(data: bytes) -> tuple[Rows, bytes]:
            marks = {index: found for f, index in columns.items() if (found := mark(f)) is not None}
            return find_rows(data, self._separator, self._width, marks)

        found = blocks(self._stream, split, self._read_ahead)
        return (self._parse(rows, columns) for rows in found if len(rows.widths))

    def _parse(self, rows: Rows, columns: dict[str, int]) -> Batch:
        spans, widths, numbers = rows
        ragged = np.flatnonzero(widths != self._width).tolist()
        faults = {i: f"the header has {self._width} fields, the row {widths[i]}" for i in ragged}
        cells = {f: pl.Series(numbers[index]) for f, index in columns.items() if index in numbers}
        if texts := {field: index for field, index in columns.items() if field not in cells}:
            whole = widths == self._width
            table = self._read(spans.take(whole).to_lines(), texts)
            if len(table) != whole.sum():
                raise AssertionError(f"found {whole.sum()} rows, and parsed {len(table)}")
            if ragged:
                places = pl.Series(whole.cumsum() - 1).scatter(ragged, None)
                table = table.select(pl.all().gather(places))
            cells |= {field: table[str(index)] for field, index in texts.items()}
        return Batch(len(widths), cells, faults, lambda index: spans.item(index) or b"")

    def _read(self, text: Bytes, columns: dict[str, int]) -> pl.DataFrame:
        """Every cell as text, so that no column's type depends on where a block ends."""
        names = list(map(str, range(self._width)))
        wanted = {str(index): pyarrow.string() for index in columns.values()}
        try:
            table = csv.read_csv(
                pyarrow.py_buffer(text if len(text) else b"\n"),
                csv.ReadOptions(column_names=names, block_size=len(text) + 1),
                csv.ParseOptions(delimiter=self._separator, newlines_in_values=True),
                csv.ConvertOptions(
                    include_columns=list(wanted),
                    column_types=wanted,
                    strings_can_be_null=True,
                    null_values=[""],
                ),
            )
        except pyarrow.ArrowInvalid as error:
            if "UTF8" not in str(error):
                raise
            raise LivefitError(ENCODING_HINT) from None
        return pl.DataFrame(table)
