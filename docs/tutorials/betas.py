"""Writes history.csv and recent.csv from the S&P 500 returns that river ships."""

import polars as pl
from river import datasets

days = pl.read_csv(datasets.SP500Stocks().path).drop("next_day_return")
days = days.with_columns(market=pl.mean_horizontal(pl.exclude("date")))
returns = days.unpivot(index=["date", "market"], variable_name="ticker", value_name="r")
returns = returns.sort("date", "ticker")
returns.filter(pl.col("date") < "2017").write_csv("history.csv")
returns.filter(pl.col("date") >= "2017").write_csv("recent.csv")
