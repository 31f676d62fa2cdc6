"""The library, against polars-ds for frames and river for single rows."""

from functools import partial

import numpy as np
import polars as pl
import polars_ds

from benchmarks.harness import Result, compare, readings, timed
from benchmarks.peers.river_loops import river_model
from livefit import Regression

LOOP_ROWS = 20_000


def many(frame: pl.DataFrame, formula: str = "y ~ .", **options: object) -> Result:
    model = Regression(formula, **options)
    result = timed(len(frame), lambda: model.predict_learn_many(frame))
    assert sum(fit.n for fit in model.fits()) == options.get("window", len(frame))
    return result


def recursive(frame: pl.DataFrame) -> pl.Series:
    features = frame.drop("y").columns
    start = 2 * len(features) + 2
    fits = polars_ds.recursive_lin_reg(*features, target="y", start_with=start, add_bias=True)
    return frame.select(fits).to_series().struct.field("coeffs")


def one_by_one(frame: pl.DataFrame) -> Result:
    model, rows = Regression("y ~ ."), frame.to_dicts()

    def loop() -> None:
        for row in rows:
            model.predict_one(row)
            model.learn_one(row)

    result = timed(len(rows), loop)
    assert model.fit().n == len(rows)
    return result


def river(frame: pl.DataFrame) -> Result:
    model, rows = river_model(), [(r, r.pop("y")) for r in frame.to_dicts()]

    def loop() -> None:
        for x, y in rows:
            model.predict_one(x)
            model.learn_one(x, y)

    return timed(len(rows), loop)


def run() -> None:
    for rows, features in [
        (5_000_000, 8),
        (1_000, 8),
        (1_000_000, 1),
        (200_000, 32),
        (100_000, 128),
    ]:
        frame = readings(rows, features).drop("key")
        (model := Regression("y ~ .")).learn_many(frame)
        *slopes, intercept = recursive(frame)[-1]
        assert np.allclose(list(model.fit().coefficients.values()), [intercept, *slopes])
        title = f"`predict_learn_many`, {rows:,} × {features}; polars-ds"
        compare(title, partial(many, frame), partial(timed, rows, partial(recursive, frame)))
    for features in (8, 1, 32):
        frame = readings(LOOP_ROWS, features).drop("key")
        title = f"`predict_one` + `learn_one`, {features} features; river"
        compare(title, partial(one_by_one, frame), partial(river, frame))
