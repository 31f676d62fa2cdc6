"""The data of `livefit demo`."""

from importlib import metadata
from typing import Any, NamedTuple

import numpy as np
import polars as pl

SENSORS, READINGS, DRIFTING = 60, 1_200, (7, 23, 41, 52)


class Demo(NamedTuple):
    """A data set, with the model and the pace that show it well."""

    story: str
    rows: pl.DataFrame
    options: dict[str, Any]
    rows_per_s: int


def stocks() -> Demo:
    path = metadata.distribution("river").locate_file("river/datasets/sp500.csv.gz")
    return Demo(
        "How JPMorgan's daily return moves with Microsoft's, Exxon's and Coca-Cola's.\n"
        "The data are river's SP500Stocks, 2013 to 2018. Two river models run beside ours.",
        pl.read_csv(str(path)),
        {"formula": "JPM ~ MSFT + XOM + KO", "id": "date", "half_life": 120}
        | {"compare": "river-sgd,river-bayes"},
        rows_per_s=20,
    )


def sensors() -> Demo:
    random, shape = np.random.default_rng(0), (READINGS, SENSORS)
    volts, celsius = random.uniform(0.5, 3, shape), random.normal(18, 6, shape)
    gain = np.tile(random.normal(40, 2, SENSORS), (READINGS, 1))
    for order, sensor in enumerate(DRIFTING, 1):
        gain[:, sensor] -= 0.02 * np.maximum(np.arange(READINGS) - 200 * order, 0)
    ppm = 5 + gain * volts - 0.3 * celsius + random.normal(size=shape)
    readings = {"volts": volts, "celsius": celsius, "ppm": ppm}
    names = np.tile([f"sensor-{number:02}" for number in range(SENSORS)], READINGS)
    return Demo(
        f"A simulated fleet of {SENSORS} gas sensors, each calibrated against a reference. "
        f"One after another, {len(DRIFTING)} of them begin to lose sensitivity.",
        pl.DataFrame({"sensor": names} | {n: v.ravel().round(3) for n, v in readings.items()}),
        {"formula": "ppm ~ volts + celsius", "key": "sensor", "half_life": 100}
        | {"compare": "river-sgd"},
        rows_per_s=600,
    )
