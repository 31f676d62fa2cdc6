"""CSV. Arrow parses all but the columns of plain numbers, which come with the rows."""

import io
import itertools
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow
from pyarrow import csv

from livefit.errors import LivefitError, gist
from livefit.jit import Bytes
from livefit.text import counted
from livefit_worker.columns.batch import Batch, first_rows
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.files.blocks import blocks
from livefit_worker.files.charsets import ENCODING_HINT
from livefit_worker.files.csv_scan import Rows, cells_of, find_rows
from livefit_worker.files.header import find_header, match_columns, respelt
from livefit_worker.files.normalising import SAMPLE_ROWS, Normaliser, kinds
from livefit_worker.files.tables import Section, Tables
from livefit_worker.files.totals import SAYS_TOTAL, Totals
from livefit_worker.serde.encoding import texts_as_json
from livefit_worker.settings.fields import Fields
from livefit_worker.settings.files import FileSettings

log = logging.getLogger(__name__)


class CsvSource:
    """Reads a delimited text file as batches."""

    partitions = None

    def __init__(self, stream: io.BufferedReader, settings: FileSettings, fields: Fields) -> None:
        self._header = header = find_header(stream, fields.needed)
        self._settings, self._names = settings, respelt(header.names, fields.names)
        match_columns(header.names, fields)
        self._stream, self._separator = stream, header.separator

    def names(self) -> list[str]:
        return [name for name in self._names if name]

    def batches(self, fields: Fields) -> Iterator[Batch]:
        match_columns(self._names, fields)
        normaliser = Normaliser(self._settings, self._separator, fields)
        return self._without_totals(
            normaliser.tidied(self._parsed(fields, normaliser.plain_mark)), fields
        )

    def messages(self, key: str | None) -> Iterator[BinaryArray]:
        """A row that cannot be read goes as it is, for the worker to reject."""
        parsed = self._parsed(Fields(names := self.names()), lambda field: None)
        if not (first := first_rows(parsed, SAMPLE_ROWS if self._settings.file.is_file() else 1)):
            return
        fields = kinds({name: first.columns[name] for name in names}, key)
        tidied = Normaliser(self._settings, self._separator, fields).tidied(
            itertools.chain([first], parsed)
        )
        for batch in self._without_totals(tidied, fields):
            texts = texts_as_json(batch.columns, key).cast(pl.Binary).to_list()
            for index in batch.rejects:
                texts[index] = batch.original(index)
            for reason, count in Counter(map(gist, batch.rejects.values())).items():
                log.warning("%s sent as written, to be rejected: %s", counted(count, "row"), reason)
            yield BinaryArray.of(texts)

    def cells(self, original: bytes) -> dict[str, Any]:
        return dict(zip(self._names, cells_of(original, self._separator), strict=False))

    def absent_field(self) -> None:
        return None

    def _without_totals(self, batches: Iterator[Batch], fields: Fields) -> Iterator[Batch]:
        numbers = [name for name in fields.names if fields.is_number(name) and name in self._names]
        return (
            batches
            if self._settings.keep_totals
            else Totals(self._separator, numbers).rejected(batches)
        )

    def _parsed(self, fields: Fields, mark: Callable[[str], str | None]) -> Iterator[Batch]:
        """`mark` gives the decimal mark of a field that may be read straight to numbers."""
        names, columns = self._header.names, match_columns(self._names, fields)
        present = replace(fields, names=list(columns), optional=())
        tables = Tables(self._header, present, self._settings.table)

        def split(data: bytes) -> tuple[Rows, bytes]:
            marks = {index: found for f, index in columns.items() if (found := mark(f)) is not None}
            return find_rows(data, self._separator, len(names), marks)

        for section in tables.sections(blocks(self._stream, split, self._header.read_ahead)):
            if section.names is not names:  # its columns may stand in another order
                rows = section.rows._replace(numbers={})
                yield self._parse(
                    section._replace(rows=rows), match_columns(section.names, present)
                )
            else:
                yield self._parse(section, columns)

    def _parse(self, section: Section, columns: dict[str, int]) -> Batch:
        (lines, widths, _, numbers, _), width = section.rows, len(section.names)
        ragged = np.flatnonzero(widths != width).tolist()
        rejects = {i: f"the header has {width} fields, the row {widths[i]}" for i in ragged}
        for column in numbers.values():  # as Arrow leaves them out
            column[ragged] = np.nan
        cells: dict[str, Any] = {
            f: pl.Series(numbers[i]) for f, i in columns.items() if i in numbers
        }
        if texts := {field: index for field, index in columns.items() if field not in cells}:
            whole = widths == width
            table = self._read(lines.take(whole).to_lines(), texts, width)
            if len(table) != whole.sum():
                raise AssertionError(f"found {whole.sum()} rows, and parsed {len(table)}")
            if ragged:
                places = pl.Series(whole.cumsum() - 1).scatter(ragged, None)
                table = table.select(pl.all().gather(places))
            cells |= {field: table[str(index)] for field, index in texts.items()}
        if not self._settings.keep_totals:
            cells[SAYS_TOTAL] = section.rows.says_total
        return Batch(len(widths), cells, rejects | section.rejects, lambda i: lines.item(i) or b"")

    def _read(self, text: Bytes, columns: dict[str, int], width: int) -> pl.DataFrame:
        """Every cell as text, so that no column's type depends on where a block ends."""
        names = list(map(str, range(width)))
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
