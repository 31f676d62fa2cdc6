"""What counts as a number, and as a label. Every reader ends here for all that is not plain."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from livefit.design.advice import why_not_a_number
from livefit.errors import LivefitError
from livefit.jit import Floats

MISSING_MARKS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
MAX_LABEL_BYTES = 1_000
_WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0+$")
_AS_ASCII = str.maketrans(
    "\uff0b\uff0d\uff0e\u2212", "+-.-"
)  # Python reads full-width digits itself
_LOOKALIKES = str.maketrans("\xa0\u202f", "  ", "\u200b\ufeff")

Rejects = dict[int, str]
"""Why rows cannot be used, by their index in a batch."""


def number(field: str, value: Any) -> float:
    """`value` as a float; NaN when it is missing. Booleans count as 0 and 1."""
    if type(value) is float:
        return value
    if isinstance(value, str):
        value = value if value.isascii() else value.translate(_AS_ASCII)
        word = value.strip().lower()
        if word in MISSING_MARKS:
            return math.nan
        if word in ("false", "true"):
            return float(word == "true")
        if "_" in word:  # Python would read 2027_01 as 202701
            raise LivefitError(why_not_a_number(field, value))
    elif not isinstance(value, int) and _is_null(value):
        return math.nan
    elif isinstance(value, date | np.datetime64):
        raise LivefitError(why_not_a_number(field, str(value)))
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except ValueError:
        raise LivefitError(why_not_a_number(field, str(value))) from None
    except TypeError:
        raise LivefitError(f"{field} is a {type(value).__name__}, not a number") from None


def numbers(field: str, column: Any, rejects: Rejects) -> Floats:
    """A polars, pandas, numpy or plain column as floats."""
    if isinstance(column, pl.Series) and column.dtype == pl.String:
        parsed = column.cast(pl.Float64, strict=False)
        if parsed.null_count() == column.null_count():
            return parsed.to_numpy()
        values = parsed.to_numpy(writable=True)
        others = np.flatnonzero(np.isnan(values))
        values[others] = _cell_by_cell(number, field, column[others], others.tolist(), rejects)
        return values
    if hasattr(column, "dtype"):
        array = column.to_numpy() if isinstance(column, pl.Series) else np.asarray(column)
        if array.dtype.kind in "fiub":
            return array.astype(float, copy=False)
    return np.array(_cell_by_cell(number, field, column, range(len(column)), rejects), float)


def without_marks(column: Any, marks: list[str]) -> Any:
    """The column, with these values missing. A numeric mark matches in any spelling."""
    if not marks:
        return column
    as_numbers = pl.Series(marks).cast(pl.Float64, strict=False).drop_nulls().to_list()
    if isinstance(column, pl.Series) and column.dtype.is_temporal():
        return column
    if isinstance(column, pl.Series) and not column.dtype.is_nested():
        texts = column.cast(pl.String).str.strip_chars()
        marked = texts.is_in(marks) | texts.cast(pl.Float64, strict=False).is_in(as_numbers)
        return column.zip_with(~marked.fill_null(False), column.clear(len(column)))
    if hasattr(column, "dtype") and np.asarray(column).dtype.kind == "f":
        return np.where(np.isin(column, as_numbers), np.nan, column)
    return [
        None if _is_null(cell) or str(cell).strip() in marks or cell in as_numbers else cell
        for cell in column
    ]


def _is_null(value: Any) -> bool:
    """None, or one of pandas' and numpy's names for it."""
    if value is None or value is np.ma.masked:
        return True
    return not isinstance(value, str) and str(value) in ("<NA>", "NaT", "nan")


def label(field: str, value: Any) -> str | None:
    """A key, id or level: text, as written, whatever type the source gave it."""
    if _is_null(value):
        return None
    if isinstance(value, list | dict | pl.Series):
        raise LivefitError(f"{field} is not a single value")
    if isinstance(value, bool | np.bool):
        return str(value).lower()
    try:
        # The round trip finds the half characters that JSON escapes can spell.
        return (value if isinstance(value, bytes) else str(value).encode()).decode()
    except UnicodeError:
        raise LivefitError(f"{field} is not UTF-8 text") from None


def level(text: str) -> str:
    """One spelling for the texts that print alike, and for a whole number as 1 or 1.0."""
    return _WHOLE_NUMBER.sub(
        r"\1", unicodedata.normalize("NFC", text).translate(_LOOKALIKES).strip()
    )


def lookalikes(texts: Iterable[str]) -> list[str]:
    """The first two of these that differ only in letter case or spacing, or none."""
    seen: dict[str, str] = {}
    for text in texts:
        if (first := seen.setdefault(level(text).casefold(), text)) != text:
            return [first, text]
    return []


def labels(field: str, column: Any, rejects: Rejects) -> pl.Series:
    """A column as text. An empty cell becomes null."""
    if getattr(getattr(column, "dtype", None), "kind", None) in ("i", "u"):
        column = pl.Series(np.asarray(column), nan_to_null=True).cast(pl.Int128)
    if isinstance(column, pl.Series) and (
        column.dtype.is_integer() or column.dtype in (pl.String, pl.Categorical, pl.Enum)
    ):
        texts = column.cast(pl.String)
    else:
        cells = _cell_by_cell(label, field, column, range(len(column)), rejects)
        texts = pl.Series(cells, dtype=pl.String)
    sizes = texts.str.len_bytes().to_numpy()
    for index in np.flatnonzero(sizes > MAX_LABEL_BYTES).tolist():
        rejects.setdefault(index, f"{field} is longer than {MAX_LABEL_BYTES:,} bytes")
    return texts.replace("", None) if (sizes == 0).any() else texts


def _cell_by_cell(
    read: Callable[[str, Any], Any], field: str, column: Any, rows: Any, rejects: Rejects
) -> list[Any]:
    """A bad cell becomes None, and its row a reject."""
    values = []
    for row, cell in zip(rows, column, strict=True):
        try:
            values.append(read(field, cell))
        except LivefitError as error:
            values.append(None)
            rejects.setdefault(row, str(error))
    return values


def flattened(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A record's fields, with those of nested records beside them under dotted paths."""
    fields = {}
    for name, value in record.items():
        fields[path := f"{prefix}{name}"] = value
        if isinstance(value, dict):
            fields |= flattened(value, path + ".")
    return fields
