"""`livefit replay` with predictions written, against Vowpal Wabbit: whole processes."""

import compileall
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl

import livefit
import livefit_worker
from benchmarks.harness import LIVEFIT, Process, Result, compare, readings
from benchmarks.peers import setup


def predicting(frame: pl.DataFrame, output: Path, *command: object) -> Result:
    result = Process([*command, output]).measure(len(frame))
    predictions = pl.read_csv(output, has_header=output.suffix == ".csv", infer_schema_length=99)
    errors = (predictions.select(pl.col(pl.Float64)).to_series() - frame["y"]).abs()
    assert len(frame) < 100 or errors.median() < 0.8  # the noise has a deviation of 1
    output.unlink()
    return result


def write_for_wabbit(frame: pl.DataFrame, path: Path) -> None:
    """Numbers for names, which it need not hash."""
    features = [pl.format(f"{i}:{{}}", name) for i, name in enumerate(frame.drop("y").columns)]
    lines = frame.select("y", pl.lit("|"), *(f.alias(str(i)) for i, f in enumerate(features)))
    lines.write_csv(path, separator=" ", include_header=False)


def run() -> None:
    for package in (livefit, livefit_worker):  # as pip does, but not for an editable install
        compileall.compile_dir(package.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def ours(frame: pl.DataFrame, name: str = "in.csv") -> partial:
            command = *LIVEFIT, "replay", folder / name, "y ~ .", "--out"
            return partial(predicting, frame, folder / "out.csv", *command)

        for rows, features in [(5_000_000, 8), (100_000, 8), (500_000, 32)]:
            (frame := readings(rows, features).drop("key")).write_csv(folder / "in.csv")
            write_for_wabbit(frame, folder / "in.vw")
            wabbit = setup.python(), "-m", "vowpalwabbit", "--quiet", "-d", folder / "in.vw", "-p"
            peer = partial(predicting, frame, folder / "out.txt", *wabbit)
            compare(f"`replay`, {rows:,} × {features}; Vowpal Wabbit", ours(frame), peer, 3)

        (frame := readings(5).drop("key").select("x0", "y")).write_csv(folder / "in.csv")
        command = [sys.executable, "-c", "import river.linear_model"]
        compare(
            "`replay`, 5 rows; importing river",
            ours(frame),
            lambda: Process(command).measure(5),
            15,
        )
