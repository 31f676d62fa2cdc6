"""Printing models, for people or as JSON."""

import logging
import sys

from livefit.design.values import lookalikes
from livefit.engine import Engine
from livefit.options import FitRequest
from livefit.parts import Key
from livefit.report.documents import score_table
from livefit.text import figure, printable, table
from livefit_worker.settings.commands import ReportSettings

log = logging.getLogger(__name__)

MAX_FULL_TABLES = 3
MAX_LISTED_MODELS = 20
MODELS_PER_REFIT = 1_000
KEYS_COMPARED = 10_000


def print_models(engine: Engine, keys: list[Key], settings: ReportSettings) -> None:
    request = settings.request
    if pair := lookalikes(filter(None, keys[:KEYS_COMPARED])):
        log.warning("the keys %r and %r look alike, but each has its own model", *pair)
    if settings.as_json:
        _print_json(engine, keys, request)
        return
    fits = engine.fits(keys[:MAX_LISTED_MODELS], request)
    if len(keys) <= MAX_FULL_TABLES or request.sums or request.covariance:
        print(*fits, sep="\n\n")
    else:
        rows = [[str(fit.key), f"{fit.n:,}", figure(fit.r_squared, 4)] for fit in fits]
        equations = ["equation"]
        equations += [
            printable(fit.equation)
            + "  (drifting)" * fit.drift.active
            + "  (outliers)" * fit.outliers.are_found
            for fit in fits
        ]
        lines = table([["key", "n", "R²"], *rows]).split("\n")
        print(*map("  ".join, zip(lines, equations, strict=True)), sep="\n")
    if len(keys) > len(fits):
        print(f"... and {len(keys) - len(fits):,} more models: --json prints them all")
    if len(keys) > MAX_FULL_TABLES:
        print("", score_table(engine.overall_scores()), sep="\n")


def _print_json(engine: Engine, keys: list[Key], request: FitRequest) -> None:
    separator = "\n"
    sys.stdout.write("[")
    for start in range(0, len(keys), MODELS_PER_REFIT):
        for fit in engine.fits(keys[start : start + MODELS_PER_REFIT], request):
            sys.stdout.write(separator + fit.model_dump_json())
            separator = ",\n"
    print("\n]")
