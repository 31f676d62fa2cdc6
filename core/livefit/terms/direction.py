"""Telling from its first rows whether a table runs newest first, as exports of prices do."""

import polars as pl

from livefit.jit import Floats

STEPS, FALLS_PER_RISE = 20, 9
MOST_ROWS = 100_000
"""Only so many are looked at, for a table whose rows share their times or seldom share a key."""


def is_newest_first(times: Floats, keys: pl.Series | None, is_whole: bool = True) -> bool | None:
    """Whether nearly all of the first steps in time, each within a key, go back.

    The answer is None while more rows could change it, unless the table `is_whole`.
    """
    table = pl.DataFrame({"time": times[:MOST_ROWS]})
    table = table.with_columns(key=pl.lit(0) if keys is None else keys[:MOST_ROWS]).drop_nans(
        "time"
    )
    steps = table.select(pl.col("time").diff().over("key")).to_series().drop_nulls().to_numpy()
    steps = steps[steps != 0][:STEPS]
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    if rises * FALLS_PER_RISE > STEPS - rises:
        return False
    if not is_whole and len(steps) < STEPS and len(times) < MOST_ROWS:
        return None
    return falls >= max(rises * FALLS_PER_RISE, 2)
