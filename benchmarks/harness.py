"""Data, timing and reporting for every benchmark."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
LIVEFIT = [sys.executable, "-m", "livefit_worker"]
HEADER = "| Work | livefit | Peer | Ratio (range) | CPU, ns | Peak MB |\n|---|--:|--:|---|--:|--:|"


class Result(NamedTuple):
    rate: float  # records a second
    cpu_ns: float  # for each record
    peak_mb: float | None = None  # only of a process


Trial = Callable[[], Result]
"""Runs once, and checks its output."""


def readings(rows: int, features: int = 8, keys: int = 1_000, skew: float = 0) -> pl.DataFrame:
    """A noisy linear relation. With 8 features a row is about 150 bytes of JSON."""
    random = np.random.default_rng(0)
    x = random.normal(size=(features, rows))
    y = random.normal(size=features) @ x + random.normal(size=rows)
    numbers = {f"x{i}": column for i, column in enumerate(x)} | {"y": y}
    drawn = random.zipf(skew, rows) % keys if skew else random.integers(keys, size=rows)
    key = "sensor-" + pl.Series(drawn).cast(pl.String)
    return pl.DataFrame({"key": key} | {name: column.round(6) for name, column in numbers.items()})


def timed(records: int, work: Callable[[], object]) -> Result:
    started, cpu = time.perf_counter(), time.process_time()
    work()
    elapsed = time.perf_counter() - started
    return Result(records / elapsed, 1e9 * (time.process_time() - cpu) / records)


class Process(subprocess.Popen):
    def __init__(self, command: list, **options) -> None:
        self._started = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        quiet = {} if os.environ.get("VERBOSE") else quiet
        super().__init__(list(map(str, command)), **quiet | options)

    def measure(self, records: int, statuses: tuple = (0,)) -> Result:
        """Wait for its end. The figures are of its whole life."""
        peak_kb = 0
        while not (ended := os.wait4(self.pid, os.WNOHANG))[0]:
            # A child's `ru_maxrss` starts from that of its parent, which holds the input.
            found = Path(f"/proc/{self.pid}/status").read_text().partition("VmHWM:")[2].split()
            peak_kb = int(found[0]) if found else peak_kb
            time.sleep(0.005)
        rate, (_, status, usage) = records / (time.perf_counter() - self._started), ended
        self.returncode = os.waitstatus_to_exitcode(status)
        assert self.returncode in statuses, f"{self.args}: status {self.returncode}"
        return Result(rate, 1e9 * (usage.ru_utime + usage.ru_stime) / records, peak_kb / 1000)


def compare(title: str, ours: Trial, peer: Trial, rounds: int = 5, warm_up: bool = True) -> None:
    """Take turns, so that a change in the machine's pace hits both alike."""
    pairs = [(ours(), peer()) for _ in range(rounds + warm_up)][warm_up:]
    report(title, *zip(*pairs, strict=True))


def report(title: str, ours: list[Result], peers: list[Result]) -> None:
    def medians(field: str) -> list[str]:
        columns = ([getattr(result, field) for result in side] for side in (ours, peers))
        found = [statistics.median(column) for column in columns if None not in column]
        return [f"{value:,.0f}" if value >= 100 else f"{value:.1f}" for value in found]

    ratios = [a.rate / b.rate for a, b in zip(ours, peers, strict=True)]
    ratio = f"{statistics.median(ratios):.2f}×"
    ratio += f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    costs = (" / ".join(medians(field)) for field in ("cpu_ns", "peak_mb"))
    print_row(title, *medians("rate"), ratio, *costs)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
