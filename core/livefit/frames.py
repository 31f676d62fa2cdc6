"""Reading the columns of a polars or pandas frame, or of a mapping."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from livefit.design.values import label, level
from livefit.errors import LivefitError
from livefit.formula.terms import MAX_COLUMNS

Frame = Any
"""A polars or pandas DataFrame, or a mapping from field names to columns."""


def columns_of(frame: Frame, wanted: Collection[str] | None) -> dict[str, Any]:
    """The columns by name. The `wanted` ones, or all if that is None, are checked and made flat."""
    if not isinstance(frame, pl.DataFrame) and not hasattr(frame, "items"):
        raise LivefitError("expected a data frame or a mapping of columns; learn_one takes a row")
    columns: dict[str, Any] = {}
    for name, column in _named_columns(frame):
        is_wanted = wanted is None or name in wanted
        if is_wanted and name in columns:
            raise LivefitError(f"more than one column is named {name!r}: rename one")
        columns[name] = _cells(name, column) if is_wanted else column
    return columns


def categories_of(columns: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """The columns of a categorical type, with their levels where the type gives them an order."""
    found = {}
    for name, column in columns.items():
        dtype = getattr(column, "dtype", None)
        if isinstance(dtype, pl.Enum | pl.Categorical) or hasattr(dtype, "categories"):
            texts = (label(name, cell) for cell in _in_order(dtype)[:MAX_COLUMNS])
            found[name] = tuple(level(text or "") for text in texts)
    return found


def _in_order(dtype: Any) -> list[Any]:
    """pandas sorts the categories unless they were listed, and then the first is the reference."""
    if isinstance(dtype, pl.DataType):
        return dtype.categories.to_list() if isinstance(dtype, pl.Enum) else []
    is_chosen = dtype.ordered or not dtype.categories.is_monotonic_increasing
    return list(dtype.categories) if is_chosen else []


def _named_columns(frame: Frame) -> Iterator[tuple[str, Any]]:
    """A polars struct's fields stand under dotted paths."""
    for name, column in (frame.to_dict() if isinstance(frame, pl.DataFrame) else frame).items():
        if isinstance(column, pl.Series) and column.dtype == pl.Struct:
            yield from ((f"{name}.{n}", c) for n, c in _named_columns(column.struct.unnest()))
        else:
            yield str(name), column


def _cells(name: str, column: Any) -> Any:
    if isinstance(column, pl.Series):
        return column.to_numpy() if column.dtype == pl.Float64 else column  # far quicker to slice
    if isinstance(column, str | bytes | Mapping) or not hasattr(column, "__getitem__"):
        raise LivefitError(f"{name} is not a column of values; learn_one takes a row")
    if len(shape := getattr(column, "shape", (0,))) != 1:
        if shape[1:] != (1,):
            raise LivefitError(f"{name} has the shape {shape}: give one value for each row")
        column = (column if np.ma.isMaskedArray(column) else np.asarray(column))[:, 0]
    if np.ma.isMaskedArray(column):
        return column.filled(np.nan) if column.dtype.kind == "f" else column.tolist()
    return getattr(column, "array", column)  # pandas would slice some indexes by label
