"""Writes starts.csv, a trip every ten seconds, and ends.csv, which lacks those cancelled."""

import numpy as np
import polars as pl

TRIPS = 20_000
random = np.random.default_rng(0)
start = np.datetime64("2026-11-02T00:00", "ms") + 10_000 * np.arange(TRIPS)
km, zone = random.gamma(3, 2, TRIPS).round(1), random.choice(["centre", "suburb"], TRIPS)
minutes = (
    (3 + np.where(zone == "centre", 3, 1.5) * km + random.normal(0, 1, TRIPS)).clip(1).round(1)
)
end = start + (60_000 * minutes).astype(int)
trips = pl.DataFrame(
    {"trip": range(TRIPS), "start": start, "km": km, "zone": zone, "end": end, "minutes": minutes}
)
trips.select("trip", "start", "km", "zone").write_csv("starts.csv")
trips.filter(pl.col("trip") % 50 > 0).select("trip", "end", "minutes").write_csv("ends.csv")
