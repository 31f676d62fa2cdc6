import polars as pl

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
