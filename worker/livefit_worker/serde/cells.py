"""Columns that are filled from several readers, each for some of the messages."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow

from livefit.design.values import Rejects, labels
from livefit.jit import Ints
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.serde.logical import NANOSECONDS, LogicalTypes
from livefit_worker.settings.fields import Fields

_YEARS_2_TO_9998 = -6.21e19, 2.533e20
"""In nanoseconds since 1970. A time outside them is left to the reader that judges."""


def text_column(field: str, cells: BinaryArray, rejects: Rejects) -> pl.Series:
    binary = cells.to_arrow()
    try:
        return pl.Series(binary.cast(pyarrow.large_string()))
    except pyarrow.ArrowInvalid:
        return labels(field, binary.to_pylist(), rejects)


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
    columns: dict[str, Any],
    indexes: Ints,
    table: pyarrow.Table,
    types: LogicalTypes,
    fields: Fields,
) -> bool:
    """Says whether it could: those of the fields that the table has are all of ordinary types."""
    table, found = flat_table(table), {}
    for field in columns:
        if any(name.startswith(f"{field}.") for name in table.column_names):
            return False
        if field in table.column_names:
            is_time = field in fields.times and field not in fields.texts
            cells = _ordinary(table[field], types.get(field, [None])[0], is_time)
            misfits = (pl.Float32, pl.Float64) if fields.is_read_as_text(field) else (pl.String,)
            if cells is None or cells.dtype in misfits:
                return False
            found[field] = cells
    for field, cells in found.items():
        put(columns[field], indexes, cells)
    return True


def _ordinary(
    column: pyarrow.ChunkedArray, logical_type: str | None, is_time: bool
) -> pl.Series | None:
    try:
        column.validate(full=True)  # pyruhvro does not check that text is UTF-8
    except pyarrow.ArrowInvalid:
        return None
    cells = pl.Series(column)
    if not logical_type:
        return cells
    if not (is_time and cells.dtype.is_integer() and (unit := NANOSECONDS.get(logical_type))):
        return None
    if not (cells.cast(pl.Float64) * unit).is_between(*_YEARS_2_TO_9998).all():
        return None
    microseconds = cells * (unit // 1000) if unit > 1 else cells // 1000
    return microseconds.cast(pl.Datetime("us")).cast(pl.String)
