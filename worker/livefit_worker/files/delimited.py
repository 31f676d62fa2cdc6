"""CSV. A kernel finds where rows end, so that each keeps its number and bytes. Arrow parses."""

import io
import logging
from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow
from pyarrow import csv

from livefit.errors import LivefitError
from livefit.jit import Bytes, Ints, kernel
from livefit.reports.tables import counted
from livefit_worker.batch import Batch
from livefit_worker.fields import Fields
from livefit_worker.files.as_json import texts_as_json
from livefit_worker.files.blocks import blocks
from livefit_worker.files.header import find_header, match_columns, respelt
from livefit_worker.files.text import ENCODING_HINT
from livefit_worker.files.tidying import Tidier, kinds
from livefit_worker.settings.files import FileSettings
from livefit_worker.spans import Spans

log = logging.getLogger(__name__)

QUOTE, SPACE, CR, LF = b'" \r\n'


class CsvSource:
    partitions = None

    def __init__(self, stream: io.BufferedReader, settings: FileSettings, fields: Fields) -> None:
        _, names, self._separator, read_ahead = find_header(stream, fields.needed)
        self._settings, self._names = settings, respelt(names, fields.names)
        self._width = len(names)
        match_columns(names, fields)
        self._blocks = blocks(stream, self._split, read_ahead)

    def names(self) -> list[str]:
        return [name for name in self._names if name]

    def batches(self, fields: Fields) -> Iterator[Batch]:
        tidier = Tidier(self._settings, self._separator, fields)
        return map(tidier.tidy, self._texts(match_columns(self._names, fields)))

    def messages(self, key: str | None) -> Iterator[Spans]:
        """A row that cannot be read goes as it is, for the worker to reject."""
        names, tidier = self.names(), None
        for batch in self._texts(match_columns(self._names, Fields(names))):
            tidier = tidier or Tidier(self._settings, self._separator, kinds(batch.columns, key))
            texts = texts_as_json(tidier.tidy(batch).columns, key).cast(pl.Binary).to_list()
            for index in batch.faults:
                texts[index] = batch.original(index)
            for reason, count in Counter(batch.faults.values()).items():
                log.warning("%s sent as written, to be rejected: %s", counted(count, "row"), reason)
            yield Spans.of(texts)

    def absent_field(self) -> None:
        return None

    def _split(self, data: bytes) -> tuple[tuple[Spans, Ints], bytes]:
        found, end = _find_rows(np.frombuffer(data, np.uint8), ord(self._separator))
        starts, lengths, widths = found.T
        return (Spans(data, starts, lengths), widths), data[end:]

    def _texts(self, columns: dict[str, int]) -> Iterator[Batch]:
        return (self._parse(*block, columns) for block in self._blocks if len(block[1]))

    def _parse(self, rows: Spans, widths: Ints, columns: dict[str, int]) -> Batch:
        ragged = np.flatnonzero(widths != self._width).tolist()
        faults = {i: f"the header has {self._width} fields, the row {widths[i]}" for i in ragged}
        whole = widths == self._width
        table = self._read(rows.take(whole).to_lines(), columns)
        if len(table) != whole.sum():
            raise AssertionError(f"found {whole.sum()} rows, and parsed {len(table)}")
        if ragged:
            places = pl.Series(whole.cumsum() - 1).scatter(ragged, None)
            table = table.select(pl.all().gather(places))
        cells = {field: table[str(index)] for field, index in columns.items()}
        return Batch(len(widths), cells, faults, lambda index: rows.item(index) or b"")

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
