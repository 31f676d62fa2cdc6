"""Keys and ids: always text, as written, whatever type the source gave them."""

from typing import Any

import polars as pl
import pyarrow

from livefit.errors import LivefitError
from livefit.values import Faults
from livefit_worker.spans import Spans

MAX_LABEL_BYTES = 1_000


def labels(field: str, column: pl.Series, faults: Faults) -> pl.Series:
    """A column as text. An empty cell becomes null; a bad one is a fault."""
    if column.dtype != pl.String:
        quick = column.dtype.is_integer() or column.dtype in (pl.Categorical, pl.Enum)
        column = column.cast(pl.String) if quick else _cell_by_cell(field, column, faults)
    sizes = column.str.len_bytes()
    for index in (sizes > MAX_LABEL_BYTES).arg_true():
        faults.setdefault(index, f"{field} is longer than {MAX_LABEL_BYTES:,} bytes")
    return column.replace("", None) if sizes.min() == 0 else column


def text_column(field: str, cells: Spans, faults: Faults) -> pl.Series:
    binary = cells.to_arrow()
    try:
        return pl.Series(binary.cast(pyarrow.large_string()))
    except pyarrow.ArrowInvalid:
        return _cell_by_cell(field, pl.Series(binary), faults)


def label(field: str, value: Any) -> str | None:
    if value is None or value != value:  # NaN
        return None
    if isinstance(value, list | dict):
        raise LivefitError(f"{field} is not a single value")
    if isinstance(value, bool):
        return str(value).lower()
    try:
        # The round trip finds the half characters that JSON escapes can spell.
        return (value if isinstance(value, bytes) else str(value).encode()).decode()
    except UnicodeError:
        raise LivefitError(f"{field} is not UTF-8 text") from None


def _cell_by_cell(field: str, column: pl.Series, faults: Faults) -> pl.Series:
    texts: list[str | None] = [None] * len(column)
    for index, cell in enumerate(column.to_list()):
        try:
            texts[index] = label(field, cell)
        except LivefitError as error:
            faults.setdefault(index, str(error))
    return pl.Series(texts, dtype=pl.String)
