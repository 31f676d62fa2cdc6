"""A workbook's sheet as CSV, so that it gets the same treatment."""

import csv
import io
import itertools
from collections.abc import Iterator

import python_calamine as calamine

from livefit.errors import LivefitError
from livefit_worker.files.header import MAX_LINES_ABOVE_HEADER, respelt
from livefit_worker.settings.fields import Fields

ROWS_AT_ONCE = 10_000


def sheet_as_csv(stream: io.BufferedReader, name: str | None, fields: Fields) -> Iterator[bytes]:
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        sheets = {
            n: book.get_sheet_by_name(n, load_merged_cells=False)
            for n in book.sheet_names
            if name in (None, n)
        }
    except calamine.CalamineError as error:
        raise LivefitError(f"the file is not a workbook that can be read: {error}") from None
    filled = [n for n, sheet in sheets.items() if sheet.height]
    fitting = [n for n in filled if _has(sheets[n], fields.needed)] or filled
    if len(fitting) != 1:
        choices = ", ".join(map(repr, fitting or book.sheet_names))
        raise LivefitError(f"name the sheet that has the data with --sheet: {choices}")
    rows = sheets[fitting[0]].iter_rows()
    while some := list(itertools.islice(rows, ROWS_AT_ONCE)):
        csv.writer(text := io.StringIO()).writerows(map(_text, row) for row in some)
        yield text.getvalue().encode()


def _has(sheet: calamine.CalamineSheet, fields: list[str]) -> bool:
    rows = itertools.islice(sheet.iter_rows(), MAX_LINES_ABOVE_HEADER)
    return any(set(fields) <= set(respelt(list(map(_text, row)), fields)) for row in rows)


def _text(cell: object) -> str:
    if isinstance(cell, float):  # as a workbook stores every number
        return str(cell).removesuffix(".0")
    return str(cell).lower() if isinstance(cell, bool) else " ".join(str(cell).splitlines())
