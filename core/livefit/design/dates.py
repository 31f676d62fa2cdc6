"""Dates as people spell them, where the spelling leaves no doubt about the day and the month."""

import polars as pl

_SPELLING = (
    r"(?i-u)^\s*(?:[a-z]{3,9},\s*)?(?<date>[a-z0-9]+[-/. ]+[a-z0-9]+[-/., ]+\d{1,4})"
    r"(?:(?:T|,? +)(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-5]\d)(?:[.,](?<fraction>\d{1,6})\d*)?)? *(?<half>[ap]m)?)?"
    r" *(?:Z|UTC|GMT)?(?:(?<sign>[+-])(?<zone_hour>[01]\d):?(?<zone_minute>[0-5]\d)?)?\s*$"
)
_ORDERS = {
    r"^\d{4} \d+ \d+$": "%Y %m %d",
    r"^\d{4} [a-z]+ \d+$": "%Y %B %d",
    r"^\d\d? [a-z]+ \d{4}$": "%d %B %Y",
    r"^\d\d? [a-z]+ \d\d$": "%d %B %y",
    r"^[a-z]+ \d+ \d{4}$": "%B %d %Y",
}
_MICROSECONDS = 1_000_000


def read_dates(texts: pl.Series, wall_clock: bool) -> pl.Series:
    """Microseconds since 1970, or null. With `wall_clock`, any zone is ignored."""
    parts = texts.str.extract_groups(_SPELLING).struct.unnest()
    dates = parts["date"].unique().drop_nulls()
    words = dates.str.to_lowercase().str.replace_all(r"[-/., ]+", " ")
    readings = (
        words.set(~words.str.contains(shape), None).str.to_date(order, strict=False)
        for shape, order in _ORDERS.items()
    )
    days = pl.select(pl.coalesce(*readings).cast(pl.Int64)).to_series()

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    half, hour = pl.col("half").str.to_lowercase(), number("hour")
    hour = (
        pl.when(half.is_null())
        .then(hour)
        .otherwise(pl.when(hour <= 12).then(hour % 12 + 12 * (half == "pm")))
    )
    day = pl.col("date").replace_strict(dates, days, default=None, return_dtype=pl.Int64)
    minutes = (day * 24 + hour) * 60 + number("minute")
    if not wall_clock:
        zone = 60 * number("zone_hour") + number("zone_minute")
        minutes += pl.when(pl.col("sign") == "-").then(zone).otherwise(-zone)
    fraction = pl.col("fraction").str.pad_end(6, "0").cast(pl.Int64).fill_null(0)
    return parts.select((minutes * 60 + number("second")) * _MICROSECONDS + fraction).to_series()
