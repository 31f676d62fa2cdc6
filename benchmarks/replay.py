"""`livefit replay` of a CSV with predictions written, against a river loop: whole processes."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import compare, rate, readings


def process(rows: int, output: Path, *arguments: object) -> float:
    command = [sys.executable, "-m", *map(str, arguments), str(output)]
    speed = rate(rows, lambda: subprocess.run(command, check=True, capture_output=True))
    assert output.read_bytes().count(b"\n") == rows + 1
    output.unlink()
    return speed


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.csv"), Path(folder, "out.csv")
        for rows in (5, 1_000_000):
            readings(rows).drop("key").write_csv(source)
            ours = partial(
                process, rows, output, "livefit_worker", "replay", source, "y~.", "--out"
            )
            peer = partial(process, rows, output, "benchmarks.peers", source)
            compare(f"`replay`, {rows:,} rows", ours, peer, rounds=3)
