"""Columns that are filled from several readers, each for some of the messages."""

from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl
import pyarrow

from livefit.jit import Ints
from livefit.terms.values import Faults, labels
from livefit_worker.spans import Spans


def text_column(field: str, cells: Spans, faults: Faults) -> pl.Series:
    binary = cells.to_arrow()
    try:
        return pl.Series(binary.cast(pyarrow.large_string()))
    except pyarrow.ArrowInvalid:
        return labels(field, binary.to_pylist(), faults)


def put(column: np.ndarray | pl.Series, indexes: Ints, cells: Any) -> None:
    if isinstance(column, np.ndarray):
        column[indexes] = pl.Series(cells).cast(pl.Float64).to_numpy()
    else:
        column.scatter(indexes, pl.Series(cells).cast(pl.String))


def flat_table(table: pyarrow.Table) -> pyarrow.Table:
    """With the fields of structs as columns, under dotted paths."""
    while any(map(pyarrow.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def fill_from_table(
    columns: dict[str, Any], indexes: Ints, table: pyarrow.Table, texts: Collection[str]
) -> bool:
    """Says whether it could: the table has some of the fields, and all in ordinary types."""
    found = {field: pl.Series(table[field]) for field in columns if field in table.column_names}
    for field, cells in found.items():
        is_whole = cells.dtype.is_integer() or cells.dtype == pl.Boolean
        if isinstance(columns[field], np.ndarray):
            fits = is_whole or cells.dtype.is_float()
        else:
            fits = is_whole or cells.dtype == pl.String
            fits |= cells.dtype in (pl.Date, pl.Datetime) and field not in texts
        if not fits:
            return False
    for field, cells in found.items():
        put(columns[field], indexes, cells)
    return bool(found)
