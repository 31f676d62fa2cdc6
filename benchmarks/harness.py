"""Data, timing and reporting for every benchmark."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

Trial = Callable[[], float]
"""Runs once, checks its output, and returns records per second."""


def readings(rows: int, features: int = 8, keys: int = 1_000) -> pl.DataFrame:
    """A noisy linear relation. With 8 features a row is about 150 bytes of JSON."""
    random = np.random.default_rng(0)
    x = random.normal(size=(features, rows))
    y = random.normal(size=features) @ x + random.normal(size=rows)
    numbers = {f"x{i}": column for i, column in enumerate(x)} | {"y": y}
    key = "sensor-" + pl.Series(random.integers(keys, size=rows)).cast(pl.String)
    return pl.DataFrame({"key": key} | {name: column.round(6) for name, column in numbers.items()})


def rate(records: int, work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return records / (time.perf_counter() - started)


def _figure(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.1f}"


def compare(title: str, ours: Trial, peer: Trial, rounds: int = 5) -> None:
    """Take turns after a warm-up, so that a change in the machine's pace hits both alike."""
    pairs = [(ours(), peer()) for _ in range(rounds + 1)][1:]
    ratios = [a / b for a, b in pairs]
    our_rate, peer_rate = map(statistics.median, zip(*pairs, strict=True))
    ratio = f"{statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"| {title} | {_figure(our_rate)} | {_figure(peer_rate)} | {ratio} |", flush=True)
