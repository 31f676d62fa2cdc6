"""What calibration and the watch on each term cost, against the last commit without them."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from unittest import mock

import numpy as np
import polars as pl

from benchmarks.harness import Trial, compare, print_row, readings
from benchmarks.testbed import as_json, testbed

BEFORE = "c31c048"
RECORDS = 2_000_000
MEMORY = """
import numpy as np, polars as pl, psutil
from livefit.engine import Engine
from livefit.options import Options
columns = dict(zip("yabcdefgh", np.random.default_rng(0).normal(size=(9, 10_000))))
engine, sizes = Engine(Options(formula="y ~ a + b + c + d + e + f + g + h")), []
for first in range(0, 600_000, 10_000):
    engine.step(columns, 10_000, {}, pl.Series(first + np.arange(10_000)).cast(pl.String))
    sizes.append(psutil.Process().memory_info().rss)
print((sizes[-1] - sizes[9]) / 500_000)
"""


def with_source(folder: str, trial: Trial):
    with mock.patch.dict(os.environ, PYTHONPATH=f"{folder}/core:{folder}/worker"):
        return trial()


def model_bytes() -> float:
    """The growth of resident memory for each further model: the median of five."""
    return np.median(
        [float(subprocess.check_output([sys.executable, "-c", MEMORY])) for _ in range(5)]
    )


def run() -> None:
    plain = readings(RECORDS)
    noise = np.random.default_rng(1).standard_t(3, RECORDS) / 2
    rough = plain.with_columns(y=(pl.col("x0") + pl.col("x1").abs() * noise).round(6))
    with testbed() as bed, tempfile.TemporaryDirectory() as before:
        source = subprocess.check_output(["git", "archive", BEFORE, "core", "worker"])
        subprocess.run(["tar", "-x", "-C", before], input=source, check=True)
        for title, frame in (("textbook noise", plain), ("noise that is calibrated", rough)):
            trial = partial(bed.worker, bed.fill(as_json(frame)), RECORDS)
            compare(
                f"Kafka, {title}",
                trial,
                partial(with_source, before, trial),
                rounds=9,
                warm_up=False,
            )
        ours, theirs = model_bytes(), with_source(before, model_bytes)
        print_row("bytes for each model", f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}×")
