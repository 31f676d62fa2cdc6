"""CSV. A kernel finds where rows end, so that each keeps its number and bytes. Arrow parses."""

import io
from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow
from pyarrow import csv

from livefit.errors import LivefitError
from livefit.jit import Bytes, Ints, kernel
from livefit_worker.batch import Batch
from livefit_worker.files.blocks import blocks
from livefit_worker.files.header import find_header, match_columns
from livefit_worker.settings import ModelSettings
from livefit_worker.spans import Spans

QUOTE, SPACE, CR, LF = b'" \r\n'


class CsvSource:
    def __init__(self, stream: io.BufferedReader, model: ModelSettings) -> None:
        needed = [field for field in model.fields if field not in model.optional_fields]
        names, self._separator, read_ahead = find_header(stream, needed)
        self.model, self._columns = match_columns(names, model)
        self._width = len(names)
        self._blocks = blocks(stream, self._split, read_ahead)

    def batches(self) -> Iterator[Batch]:
        return (self._parse(rows, widths) for rows, widths in self._blocks if len(widths))

    def absent_field(self) -> None:
        return None

    def _split(self, data: bytes) -> tuple[tuple[Spans, Ints], bytes]:
        found, end = _find_rows(np.frombuffer(data, np.uint8), ord(self._separator))
        starts, lengths, widths = found.T
        return (Spans(data, starts, lengths), widths), data[end:]

    def _parse(self, rows: Spans, widths: Ints) -> Batch:
        ragged = np.flatnonzero(widths != self._width).tolist()
        faults = {i: f"the header has {self._width} fields, the row {widths[i]}" for i in ragged}
        whole = widths == self._width
        table = self._read(rows.take(whole).to_lines())
        if len(table) != whole.sum():
            raise AssertionError(f"found {whole.sum()} rows, and parsed {len(table)}")
        if ragged:
            places = pl.Series(whole.cumsum() - 1).scatter(ragged, None)
            table = table.select(pl.all().gather(places))
        columns = {field: table[str(index)] for field, index in self._columns.items()}
        return Batch(len(widths), columns, faults, lambda index: rows.item(index) or b"")

    def _read(self, text: Bytes) -> pl.DataFrame:
        """Every cell as text, so that no column's type depends on where a block ends."""
        names = list(map(str, range(self._width)))
        wanted = {str(index): pyarrow.string() for index in self._columns.values()}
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
            raise LivefitError("the file is not UTF-8 text: save it as UTF-8") from None
        return pl.DataFrame(table)


@kernel
def _find_rows(data: Bytes, separator: int) -> tuple[Ints, int]:
    """(start, length, fields) of each whole row that is not blank, and where the last row ends."""
    rows = np.empty((len(data) // 2 + 1, 3), np.int64)
    count = start = 0
    fields, blank, quoted, may_open = 1, True, False, True
    for at in range(len(data)):
        byte = data[at]
        if byte == QUOTE and (quoted or may_open):
            # A quote is special only at the start of a field, or doubled within a quoted one.
            quoted, may_open = not quoted, True
        elif quoted:
            blank = False
        elif byte == separator:
            fields, may_open = fields + 1, True
        elif byte == LF or byte == CR:
            if not blank:
                rows[count, 0], rows[count, 1], rows[count, 2] = start, at - start, fields
                count += 1
            start, fields, blank, may_open = at + 1, 1, True, True
        else:
            blank &= byte <= SPACE
            may_open = False
    return rows[:count], start
