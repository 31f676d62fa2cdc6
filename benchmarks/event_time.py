"""What order across partitions and time windows cost."""

import tempfile
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.harness import LIVEFIT, Process, compare, readings
from benchmarks.testbed import as_json, testbed

RECORDS = 3_000_000
FORMULA = "y ~ " + " + ".join(f"x{i}" for i in range(8))


def timed_readings(rows: int, step_s: float, keys: int = 1_000) -> pl.DataFrame:
    return readings(rows, keys=keys).with_columns(t=1.7e9 + pl.int_range(pl.len()) * step_s)


def backlogs() -> None:
    frame = timed_readings(RECORDS, 1)
    with testbed() as bed:
        plain = partial(bed.worker, bed.fill(as_json(frame)), RECORDS, FORMULA, "--key=key")
        for partitions in (4, 32):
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
        windows(Path(folder))
