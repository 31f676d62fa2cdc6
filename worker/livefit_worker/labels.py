"""Keys and ids: always text, as written, whatever type the source gave them."""

import math
from typing import Any

import polars as pl

from livefit.errors import LivefitError
from livefit.values import Faults

MAX_LABEL_BYTES = 1_000


def labels(field: str, column: Any, faults: Faults) -> pl.Series:
    """A column as text. An empty cell becomes null; a bad one becomes null, and a fault."""
    series = _as_text(field, column, faults)
    size = series.str.len_bytes()
    for index in (size > MAX_LABEL_BYTES).arg_true():
        faults.setdefault(index, f"{field} is longer than {MAX_LABEL_BYTES:,} bytes")
    return series.replace("", None) if size.min() == 0 else series


def _as_text(field: str, column: Any, faults: Faults) -> pl.Series:
    if isinstance(column, pl.Series):
        if column.dtype.is_integer() or column.dtype in (pl.String, pl.Categorical, pl.Enum):
            return column.cast(pl.String)
    elif (kinds := set(map(type, column))) <= {str}:
        try:
            return pl.Series(column, dtype=pl.String)
        except UnicodeError:
            pass
    elif kinds == {int}:
        return pl.Series(list(map(str, column)))
    texts: list[str | None] = [None] * len(column)
    for index, cell in enumerate(column):
        try:
            texts[index] = _text(field, cell)
        except LivefitError as error:
            faults.setdefault(index, str(error))
    return pl.Series(texts, dtype=pl.String)


def _text(field: str, value: Any) -> str | None:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, list | dict | pl.Series):
        raise LivefitError(f"{field} is not a single value")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    try:
        # The round trip finds the half characters that JSON escapes can spell.
        return (value if isinstance(value, bytes) else str(value).encode()).decode()
    except UnicodeError:
        raise LivefitError(f"{field} is not UTF-8 text") from None
