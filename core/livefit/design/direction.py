"""Telling from its first rows whether a table runs newest first, as exports of prices do."""

import polars as pl

from livefit.jit import Floats

STEPS, FALLS_PER_RISE = 20, 3
LEAST_CORRELATION = 0.5
MOST_ROWS = 100_000
"""Only so many are looked at, for a table whose rows share their times or seldom share a key."""


def is_newest_first(times: Floats, keys: pl.Series | None, is_whole: bool = True) -> bool | None:
    """Whether most of the first steps in time, each within a key, go back.

    The answer is None while more rows could change it, unless the table `is_whole`.
    """
    table = _table(times, keys)
    steps = table.select(pl.col("time").diff().over("key")).to_series().drop_nulls().to_numpy()
    steps = steps[steps != 0][:STEPS]
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    if (steps[:3] > 0).sum() == 3 or rises * FALLS_PER_RISE + 2 > STEPS - rises:
        return False
    if not is_whole and len(steps) < STEPS and len(times) < MOST_ROWS:
        return None
    return falls >= rises * FALLS_PER_RISE + 2


def is_jumbled(times: Floats, keys: pl.Series | None) -> bool:
    """Whether a key's later rows do not even tend to have later times."""
    table = _table(times, keys).with_row_index("row")
    ranks = pl.col("row", "time").rank()
    rows, moments = table.select((ranks - ranks.mean()).over("key")).to_numpy().T
    # The slope of one on the other, which rows of one time leave as it is.
    return len(table) >= STEPS and bool(rows @ moments < LEAST_CORRELATION * (moments @ moments))


def _table(times: Floats, keys: pl.Series | None) -> pl.DataFrame:
    table = pl.DataFrame({"time": times[:MOST_ROWS]})
    return table.with_columns(key=pl.lit(0) if keys is None else keys[:MOST_ROWS]).drop_nans("time")
