"""What order across partitions and time windows cost."""

import contextlib
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.harness import LIVEFIT, SHARED_DATA, Process, compare, readings
from benchmarks.scaling import Fleet
from benchmarks.testbed import as_json, testbed

RECORDS = 3_000_000
FORMULA = "y ~ " + " + ".join(f"x{i}" for i in range(8))


def timed_readings(rows: int, step_s: float, keys: int = 1_000) -> pl.DataFrame:
    return readings(rows, keys=keys).with_columns(t=1.7e9 + pl.int_range(pl.len()) * step_s)


def backlogs() -> None:
    frame = timed_readings(RECORDS, 1)
    with testbed() as bed:
        plain = partial(bed.worker, bed.fill(as_json(frame)), RECORDS, FORMULA, "--key=key")
        for partitions in (4, 12, 32):
            dealt = ((str(i), text) for i, (_, text) in enumerate(as_json(frame)))
            topic = bed.fill(dealt, topic=bed.topic(partitions=partitions))
            for flags in (["--key=key"], ["--time=t", "--window=2h"]):
                spanning = partial(bed.worker, topic, RECORDS, FORMULA, *flags)
                compare(
                    f"`{' '.join(flags)}` over {partitions} partitions; plain",
                    spanning,
                    plain,
                    3,
                    False,
                )


def real_backlogs() -> Iterator[tuple[str, pl.DataFrame, list[str]]]:
    bikes = pl.read_csv(SHARED_DATA / "real/hour.csv")
    bikes = bikes.with_columns(t=pl.col("dteday").str.to_date().dt.epoch("s") + 3600 * pl.col("hr"))
    air = pl.read_csv(
        SHARED_DATA / "real/beijing-pm25.csv", null_values="NA", infer_schema_length=None
    )
    air = air.with_columns(t=pl.datetime("year", "month", "day", "hour").dt.epoch("s"))
    rides, smog = "cnt ~ temp + hum + windspeed", "`pm2.5` ~ DEWP + TEMP + PRES + Iws"
    yield "bikes", bikes, [rides + " + C(hr)"]
    yield "bikes", bikes, [rides + " + C(hr)", "--window=30d"]
    yield "bikes", bikes, [rides, "--key=hr", "--half-life=14d"]
    yield "Beijing", air, [smog + " + C(cbwd)", "--window=7d"]
    yield "Beijing", air, [smog, "--half-life=1d"]


def errors(folder: Path) -> None:
    """The mean absolute error of workers that share a backlog, as a ratio to a replay's."""
    mae = (pl.col("actual") - pl.col("prediction")).abs().mean()
    with testbed() as bed:
        for name, frame, flags in real_backlogs():
            frame.write_parquet(file := folder / "rows.parquet")
            out, flags, ratios = folder / "out.parquet", [*flags, "--time=t"], []
            Process([*LIVEFIT, "replay", file, *flags, "--out", out]).measure(len(frame))
            for count in (1, 2, 4):
                with contextlib.closing(Fleet(bed, count, *flags)) as fleet:
                    fleet.feed((str(i), text) for i, (_, text) in enumerate(as_json(frame)))
                    fleet.await_end()
                    ours = pl.read_ndjson(fleet.predictions(), infer_schema_length=None)
                ratios.append(ours.select(mae).item() / pl.read_parquet(out).select(mae).item())
            print(
                f"| {name} {' '.join(flags[1:-1])} |", *(f"{r:.4f} |" for r in ratios), flush=True
            )


def windows(folder: Path) -> None:
    """Each replay's peak memory stands beside that of the same file without a window."""
    for title, frame, flags in [
        ("900,000 rows in the window", partial(timed_readings, 900_000, 0.01), []),
        ("1.1 million", partial(timed_readings, 1_100_000, 0.01), []),
        ("11 million, at 10,000 a second", partial(timed_readings, 11_000_000, 1e-4), []),
        (
            "5 million, sorted by 100 keys",
            lambda: timed_readings(5_000_000, 1, keys=100).sort("key", maintain_order=True),
            ["--key=key"],
        ),
    ]:
        (rows := frame()).write_parquet(file := folder / "rows.parquet", compression="uncompressed")
        command = [*LIVEFIT, "replay", file, FORMULA, "--time=t", *flags]

        def replay(*more: str, command: list = command, count: int = len(rows)):
            return Process([*command, *more]).measure(count)

        compare(
            f"`--window 1d`, {title}; no window", partial(replay, "--window=1d"), replay, 3, False
        )


def run() -> None:
    backlogs()
    with tempfile.TemporaryDirectory() as folder:
        errors(Path(folder))
        windows(Path(folder))
