"""Writes sensors.csv: 100,000 gas sensors, each of which loses sensitivity at its own pace."""

import numpy as np
import polars as pl

SENSORS, DAYS = 100_000, 30
random, shape = np.random.default_rng(0), (DAYS, SENSORS)
day, sensor = np.indices(shape)
gain = random.normal(40, 3, SENSORS) - day * random.uniform(0, 0.1, SENSORS)
volts = random.uniform(0.5, 3, shape).round(3)
ppm = (5 + gain * volts + random.normal(0, 0.5, shape)).round(2)
ppm[(day + sensor) % 6 > 0] = np.nan  # a reference value on every sixth day
columns = {"sensor": sensor, "volts": volts, "ppm": ppm}
frame = pl.DataFrame({name: cells.ravel() for name, cells in columns.items()}, nan_to_null=True)
frame.write_csv("sensors.csv")
