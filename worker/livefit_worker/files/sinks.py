"""Writing predictions to a file, a batch at a time."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import polars as pl
from pyarrow import parquet

from livefit.errors import LivefitError
from livefit_worker.files.outputs import Outputs, writing

Write = Callable[[pl.DataFrame], object]


@contextlib.contextmanager
def open_sink(path: Path | None, outputs: Outputs) -> Iterator[Write]:
    if path is None:
        yield lambda predictions: None
        return
    sinks = {".csv": _csv, ".jsonl": _json_lines, ".ndjson": _json_lines, ".parquet": _parquet}
    if path.suffix.lower() not in sinks:
        raise LivefitError(f"--out {path}: the name must end in .csv, .jsonl or .parquet")
    file, stack = outputs.open(path).file, contextlib.ExitStack()
    try:
        yield writing(path)(sinks[path.suffix.lower()](file, stack))
    finally:
        with writing(path):
            stack.close()


def _json_lines(file: IO[bytes], stack: contextlib.ExitStack) -> Write:
    return lambda predictions: predictions.write_ndjson(file)


def _csv(file: IO[bytes], stack: contextlib.ExitStack) -> Write:
    is_first = iter([True])
    return lambda predictions: defused(predictions).write_csv(
        file, include_header=next(is_first, False)
    )


def defused(predictions: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet would run a key such as `=1+1`; after an apostrophe it is text."""
    text = pl.col(pl.String)
    risky = text.str.contains(r"^[=+\-@\t\r]") & ~text.str.contains(r"^[+-]?[\d.]+$")
    return predictions.with_columns(pl.when(risky).then("'" + text).otherwise(text).name.keep())


def _parquet(file: IO[bytes], stack: contextlib.ExitStack) -> Write:
    writer = None

    def write(predictions: pl.DataFrame) -> None:
        nonlocal writer
        table = predictions.cast({pl.selectors.enum(): pl.String}).to_arrow()
        writer = writer or stack.enter_context(parquet.ParquetWriter(file, table.schema))
        writer.write_table(table)

    return write
