import numpy as np
import polars as pl
from scipy.signal import lfilter

REAL_FILES = {
    "hour.csv": ["yr", "hr", "holiday", "temp", "atemp", "hum", "windspeed", "instant", "cnt"],
    "beijing-pm25.csv": ["year", "DEWP", "TEMP", "PRES", "Iws", "Is", "Ir", "pm2.5"],
    "winequality-white.csv": None,
}


def read_real(shared_data, name):
    """A file's numeric columns, the target last."""
    separator = ";" if name.startswith("wine") else ","
    path = shared_data / "real" / name
    frame = pl.read_csv(path, separator=separator, null_values="NA", infer_schema_length=None)
    return frame.select(REAL_FILES[name] or pl.all())


def sensors(rows=600, keys="abc"):
    """A made-up stream with a level that arrives late, times out of order and missing targets."""
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, rows))
    milliseconds = 1_800_000_000_000 + 1000 * np.arange(rows) + random.integers(-4000, 4000, rows)
    return pl.DataFrame(
        {
            "k": random.choice(list(keys), rows),
            "t": np.datetime_as_string(milliseconds.astype("M8[ms]"), timezone="UTC"),
            "mode": np.where(np.arange(rows) > rows / 2, random.integers(3, size=rows), 1),
            "w": random.uniform(0.5, 2, rows),
            "x": x,
            "y": pl.Series(1 + 2 * x + noise).scatter(range(0, rows, 11), None),
        }
    )


def trips(rows):
    """Rows whose targets are `known` up to 30 s after their times, and for a tenth never."""
    random = np.random.default_rng(1)
    x, noise = random.normal(size=(2, rows))
    times = 1_700_000_000.0 + np.arange(rows)
    return pl.DataFrame(
        {
            "id": [f"trip-{i}" for i in range(rows)],
            "k": random.choice(["a", "b"], rows),
            "zone": random.choice(["north", "south", "west"], rows),
            "t": times,
            "known": times + random.uniform(0.1, 30, rows),
            "x": x,
            "y": pl.Series(np.exp(1 + x + noise / 4)).scatter(range(3, rows, 10), None),
        }
    )


def rough(rows):
    """Autocorrelated, heavy-tailed noise that is larger far out; and a level that comes late."""
    random = np.random.default_rng(2)
    x, noise = lfilter([0.6], [1, -0.8], [random.normal(size=rows), random.standard_t(4, rows)])
    return pl.DataFrame(
        {
            "k": random.choice(list("abc"), rows),
            "t": 1_700_000_000.0 + np.arange(rows),
            "mode": np.where(np.arange(rows) > rows / 2, random.integers(3, size=rows), 1),
            "w": random.uniform(0.5, 2, rows),
            "x": x,
            "y": 1 + 2 * x + noise * (0.5 + abs(x)),
        }
    )
