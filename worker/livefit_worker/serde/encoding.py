"""A table's rows as JSON objects."""

import io
import json

import polars as pl

from livefit_worker.columns.binary import BinaryArray

_NUMBER = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$"


def rows_as_json(table: pl.DataFrame) -> BinaryArray:
    if pl.Binary in table.dtypes:
        table = table.with_columns(pl.col(pl.Binary).bin.encode("base64"))
    table.write_ndjson(lines := io.BytesIO())
    return BinaryArray.of_lines(lines.getvalue())


def texts_as_json(columns: dict[str, pl.Series], key: str | None) -> pl.Series:
    """A cell that is spelt as a JSON number becomes one, so `007` stays text, as does the key."""
    members = []
    for name, cells in columns.items():
        member = cells.alias(name).to_frame().to_struct().struct.json_encode()
        member = member.str.slice(1).str.strip_suffix("}")
        if name != key:
            is_number = cells.str.contains(_NUMBER).fill_null(False)
            member = (f"{json.dumps(name)}:" + cells).zip_with(is_number, member)
        members.append(member)
    return "{" + pl.select(pl.concat_str(members, separator=",")).to_series() + "}"
