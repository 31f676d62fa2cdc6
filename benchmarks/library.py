"""The library against river's `StandardScaler | LinearRegression`."""

from functools import partial

import polars as pl

from benchmarks.harness import compare, rate, readings
from benchmarks.peers import river_model
from livefit import Regression

LOOP_ROWS = 20_000


def many(frame: pl.DataFrame, formula: str = "y ~ .", **options: object) -> float:
    model = Regression(formula, **options)
    speed = rate(len(frame), lambda: model.predict_learn_many(frame))
    assert model.fit().n == options.get("window", len(frame))
    return speed


def one_by_one(frame: pl.DataFrame) -> float:
    model, rows = Regression("y ~ ."), frame.head(LOOP_ROWS).to_dicts()
    speed = rate(len(rows), lambda: [(model.predict_one(r), model.learn_one(r)) for r in rows])
    assert model.fit().n == len(rows)
    return speed


def river(frame: pl.DataFrame) -> float:
    model, rows = river_model(), [(r, r.pop("y")) for r in frame.head(LOOP_ROWS).to_dicts()]
    return rate(len(rows), lambda: [(model.predict_one(x), model.learn_one(x, y)) for x, y in rows])


def run() -> None:
    for rows, features in [(1_000_000, 8), (1_000, 8), (1_000_000, 1), (100_000, 32)]:
        frame = readings(rows, features).drop("key")
        title = f"`predict_learn_many`, {rows:,} rows × {features}"
        compare(title, partial(many, frame), partial(river, frame), rounds=9)
    frame = readings(LOOP_ROWS).drop("key")
    compare("`predict_one` + `learn_one`", partial(one_by_one, frame), partial(river, frame))
