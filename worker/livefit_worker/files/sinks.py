"""Writing predictions to a file, a batch at a time."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl
from pyarrow import parquet

from livefit.errors import LivefitError

Write = Callable[[pl.DataFrame], object]


def open_sink(path: Path | None) -> contextlib.AbstractContextManager[Write]:
    if path is None:
        return contextlib.nullcontext(lambda predictions: None)
    sinks = {".csv": _csv, ".jsonl": _json_lines, ".ndjson": _json_lines, ".parquet": _parquet}
    if path.suffix.lower() not in sinks:
        raise LivefitError(f"--out {path}: the name must end in .csv, .jsonl or .parquet")
    return sinks[path.suffix.lower()](path)


@contextlib.contextmanager
def _json_lines(path: Path) -> Iterator[Write]:
    with path.open("wb") as file:
        yield lambda predictions: predictions.write_ndjson(file)


@contextlib.contextmanager
def _csv(path: Path) -> Iterator[Write]:
    with path.open("wb") as file:
        yield lambda predictions: defused(predictions).write_csv(
            file, include_header=file.tell() == 0
        )


def defused(predictions: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet would run a key such as `=1+1`; after an apostrophe it is text."""
    text = pl.col(pl.String)
    risky = text.str.contains(r"^[=+\-@\t\r]") & ~text.str.contains(r"^[+-]?[\d.]+$")
    return predictions.with_columns(pl.when(risky).then("'" + text).otherwise(text).name.keep())


@contextlib.contextmanager
def _parquet(path: Path) -> Iterator[Write]:
    with contextlib.ExitStack() as stack:
        file, writer = stack.enter_context(path.open("wb")), None

        def write(predictions: pl.DataFrame) -> None:
            nonlocal writer
            table = predictions.cast({"status": pl.String}).to_arrow()
            writer = writer or stack.enter_context(parquet.ParquetWriter(file, table.schema))
            writer.write_table(table)

        yield write
