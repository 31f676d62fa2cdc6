"""What gross values do to a fit of 15,000 diamonds, with and without Huber's loss."""

import numpy as np
import polars as pl

from benchmarks.harness import print_row
from benchmarks.streams import DIAMONDS, FIRST_SCORED, STREAMS, stream
from livefit import Regression

ROWS = 15_000
FAULTS = {
    "a price of 1e9": ("price", 1, lambda cells: 1e9),
    "a carat of 1e9": ("carat", 1, lambda cells: 1e9),
    "a depth of 1e9": ("depth", 1, lambda cells: 1e9),
    "1% of prices × 100": ("price", ROWS // 100, lambda cells: 100 * cells),
    "5% of depths -200": ("depth", ROWS // 20, lambda cells: -200),
}


def spoilt(frame: pl.DataFrame, fault: str, seed: int, within: int = ROWS) -> tuple:
    """The frame with the fault in some of its first rows, and those rows' numbers."""
    field, count, spoil = FAULTS[fault]
    rows = np.random.default_rng(seed).choice(within, count, replace=False)
    cells = frame[field].cast(float).to_numpy(writable=True)
    cells[rows] = spoil(cells[rows])
    return frame.with_columns(pl.Series(field, cells)), rows


def error_ratio(fault: str, seed: int, within: int = ROWS, **options: object) -> float:
    """The sound rows' MAE, as a multiple of that of plain least squares on the clean stream."""
    clean = stream(DIAMONDS, ROWS)
    dirty, rows = spoilt(clean, fault, seed, within)
    sound, errors = np.setdiff1d(np.arange(FIRST_SCORED, ROWS), rows), []
    for frame, its_options in ((dirty, options), (clean, {})):
        published = Regression(STREAMS[DIAMONDS], **its_options).predict_learn_many(frame)[sound]
        errors.append((published["actual"] - published["prediction"]).abs().mean())
    return errors[0] / errors[1]


def run() -> None:
    print("\n| Fault | Squared loss | Huber: median | worst of 50 | worst in the first 50 rows |")
    for fault, (_, count, _) in FAULTS.items():
        squared = np.median([error_ratio(fault, seed) for seed in range(10)])
        huber = [error_ratio(fault, seed, loss="huber") for seed in range(50)]
        early = [error_ratio(fault, seed, 50, loss="huber") for seed in range(50 * (count == 1))]
        ratios = squared, np.median(huber), max(huber), max(early, default=np.nan)
        print_row(fault, *(f"{ratio:.2f}" for ratio in ratios))
