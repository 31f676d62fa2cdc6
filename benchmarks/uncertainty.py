"""Whether intervals and standard errors hold, on real streams and by simulation."""

import contextlib
import io
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.signal import lfilter
from statsmodels.api import OLS, add_constant

from benchmarks.harness import print_row
from benchmarks.streams import FIRST_SCORED, HELD_OUT, STREAMS, TUNED, UCI, stream
from livefit import Regression
from livefit.formula.parser import parse
from livefit_worker.cli.main import main

STRETCH = 500


class Coverage(NamedTuple):
    overall: float
    worst_stretch: float
    worst_fifth: float  # by predicted value
    score: float  # Winkler's: the width, and a penalty for each miss by its distance


def coverage(published: pl.DataFrame, level: float = 0.95) -> Coverage:
    rows = published[FIRST_SCORED:].drop_nulls(["lower", "actual"])
    lower, upper, actual = rows["lower"], rows["upper"], rows["actual"]
    hits = ((lower <= actual) & (actual <= upper)).cast(float)
    fifths = np.array_split(hits.gather(rows["prediction"].arg_sort()).to_numpy(), 5)
    distances = (lower - actual).clip(0) + (actual - upper).clip(0)
    score = (upper - lower + 2 / (1 - level) * distances).mean()
    return Coverage(hits.mean(), hits.rolling_mean(STRETCH).min(), min(map(np.mean, fifths)), score)


def on_stream(name: str, level: float = 0.95, **options: object) -> tuple[Coverage, Coverage]:
    """Calibrated, and then classical."""
    models = (
        Regression(STREAMS[name], level=level, inference=kind, **options)
        for kind in ("calibrated", "classical")
    )
    return tuple(coverage(model.predict_learn_many(stream(name)), level) for model in models)


def with_late_labels(name: str, delay: int) -> tuple[Coverage, Coverage]:
    """As `on_stream`, through `replay`, with each label so many rows after its own."""
    frame, found = stream(name).with_row_index("at"), []
    formula = Regression(STREAMS[name])
    formula.learn_many(stream(name).head(1))  # which spells out a dot
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "rows.parquet"), Path(folder, "out.parquet")
        frame.with_columns(known=pl.col("at") + delay + 0.5).write_parquet(file)
        flags = ["--time=at", "--label-time=known", "--time-unit=s", "--out", str(out)]
        for kind in ("calibrated", "classical"):
            with (
                contextlib.redirect_stdout(io.StringIO()),
                contextlib.redirect_stderr(io.StringIO()),
            ):
                assert (
                    main(["replay", str(file), formula.formula, *flags, f"--inference={kind}"]) == 0
                )
            actual = frame[parse(formula.formula).target.name]
            found.append(coverage(pl.read_parquet(out).with_columns(actual=actual)[delay:]))
    return tuple(found)


def autoregressive(random, shape, correlation):
    """Of variance 1 from the first row."""
    shocks = random.normal(size=shape)
    shocks[:, 1:] *= (1 - correlation**2) ** 0.5
    return lfilter([1], [1, -correlation], shocks)


NOISES = {
    "independent": lambda r, s: (r.normal(size=s), r.normal(size=s)),
    "as large as x": lambda r, s: (x := r.normal(size=s), abs(x) * r.normal(size=s)),
    "growing with a positive x": lambda r, s: (x := r.exponential(size=s), x * r.normal(size=s)),
    "growing with a uniform x": lambda r, s: (x := r.uniform(size=s), x * r.normal(size=s)),
    "AR(1) 0.5, x too": lambda r, s: (autoregressive(r, s, 0.5), autoregressive(r, s, 0.5)),
    "AR(1) 0.9, x too": lambda r, s: (autoregressive(r, s, 0.9), autoregressive(r, s, 0.9)),
}


def slope_coverage(noise: str, rows: int, runs: int, **options: object) -> float:
    """How often the slope's interval holds the true slope."""
    x, errors = NOISES[noise](np.random.default_rng(0), (runs, rows))
    model = Regression("y ~ x", key="run", **options)
    run, y = np.arange(runs).repeat(rows), 1 + 2 * x + errors
    model.learn_many({"run": run, "x": x.ravel(), "y": y.ravel()})
    return np.mean([fit.terms[1].lower <= 2 <= fit.terms[1].upper for fit in model.fits()])


def beside_statsmodels(name: str) -> pl.DataFrame:
    """Each term's standard error. HAC reaches as far as a block does, and over a week of hours."""
    frame, model = stream(name, rows=10**6), Regression(STREAMS[name])
    model.learn_many(frame)
    terms, formula = model.fit().terms, parse(model.formula)
    dummies = frame.to_dummies(list(formula.text_fields))
    columns = [re.sub(r"C\((.*)\)\[T.(.*)]", r"\1_\2", term.name) for term in terms[1:]]
    peer = OLS(frame[formula.target.name].to_numpy(), add_constant(dummies[columns].to_numpy()))
    kinds = {"classical": {}, "HC3": {"cov_type": "HC3"}}
    for label, lags in (("HAC 168", 168), ("HAC n/8", len(frame) // 8)):
        kinds[label] = {"cov_type": "HAC", "cov_kwds": {"maxlags": lags}}
    errors = {label: peer.fit(**kind).bse for label, kind in kinds.items()}
    return pl.DataFrame({"livefit": [term.std_error for term in terms]} | errors)


def print_intervals(title: str, names: dict, judge=on_stream, **options: object) -> None:
    ours, theirs = np.array([judge(name, **options) for name in names]).transpose(1, 2, 0)
    ratios = ours[3] / theirs[3]
    print_row(
        title,
        *(f"{side[0].min():.1%} to {side[0].max():.1%}" for side in (ours, theirs)),
        *(f"{ours[i].min():.1%} ({theirs[i].min():.1%})" for i in (1, 2)),
        f"{ratios.mean():.2f}, at worst {ratios.max():.2f}",
    )


def run() -> None:
    print("\n| Streams | Coverage | Classical | Worst 500 rows | Worst fifth | Interval score |")
    print_intervals(f"{len(TUNED)} used for tuning", TUNED)
    print_intervals(f"{len(HELD_OUT)} others", HELD_OUT)
    for options in (
        {"level": 0.5},
        {"level": 0.8},
        {"level": 0.99},
        {"half_life": 200},
        {"window": 500},
    ):
        print_intervals(f"all, {options}", STREAMS, **options)
    for delay in (5, 24, 100):
        print_intervals(f"all, labels {delay} rows late", STREAMS, with_late_labels, delay=delay)

    print("\n| Noise | 500 rows | 5,000 rows | half-life 500 | window 1,000 | classical |")
    for noise in NOISES:
        shares = [slope_coverage(noise, 500, 2_000)] + [
            slope_coverage(noise, 5_000, 2_000, **options)
            for options in ({}, {"half_life": 500}, {"window": 1_000}, {"inference": "classical"})
        ]
        print_row(noise, *(f"{share:.1%}" for share in shares))

    print("\n| File | ÷ classical | ÷ HC3 | ÷ HAC 168 | ÷ HAC n/8 |")
    for name in UCI:
        ours, *peers = beside_statsmodels(name)
        ratios = (ours / errors for errors in peers)
        print_row(name, *(f"{r.median():.1f} ({r.min():.1f} to {r.max():.1f})" for r in ratios))
