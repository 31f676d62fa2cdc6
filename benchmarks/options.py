"""What decay, categories and windows cost, through `predict_learn_many`."""

from functools import partial

import numpy as np
import polars as pl
import polars_ds

from benchmarks.harness import SHARED_DATA, compare, readings, timed
from benchmarks.library import many
from livefit import Regression

ROWS, WINDOW = 500_000, 500


def rolling(frame: pl.DataFrame) -> pl.Series:
    features = frame.drop("y").columns
    fits = polars_ds.rolling_lin_reg(*features, target="y", window_size=WINDOW, add_bias=True)
    return frame.select(fits).to_series().struct.field("coeffs")


def run() -> None:
    frame = readings(ROWS).drop("key")
    plain = partial(many, frame)
    compare(
        "half-life of 500 rows, against no decay", partial(many, frame, half_life=500), plain, 9
    )
    stamped = frame.with_columns(t=pl.int_range(pl.len()))
    by_time = partial(many, stamped, half_life="500s", time="t")
    compare("half-life of 500 s, against no decay", by_time, plain, 9)
    compare("Huber's loss, against squared", partial(many, frame, loss="huber"), plain, 9)
    keyed = partial(many, readings(ROWS), key="key")
    compare("a pool of 1,000 keys, against none", partial(keyed, pool=10), keyed, 9)

    model = Regression("y ~ .", window=WINDOW)
    model.learn_many(frame)
    *slopes, intercept = rolling(frame)[-1]
    assert np.allclose(list(model.fit().coefficients.values()), [intercept, *slopes])
    peer = partial(timed, ROWS, lambda: rolling(frame))
    compare("500-row window, against polars-ds", partial(many, frame, window=WINDOW), peer, 9)

    if (path := SHARED_DATA / "real/hour.csv").exists():
        hours = pl.read_csv(path, infer_schema_length=None)
        category = partial(many, hours, "cnt ~ temp + hum + windspeed + C(hr)")
        numeric = partial(many, readings(len(hours), 3 + 23).drop("key"))
        compare("`C(hr)` on `hour.csv`, against 26 numeric terms", category, numeric, 25)
