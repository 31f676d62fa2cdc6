"""Correct digits on NIST's 11 linear regression problems, beside statsmodels."""

import json
import math
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import statsmodels.api as sm

from benchmarks.harness import SHARED_DATA
from livefit import Regression
from livefit.text import table

PROBLEMS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
PROBLEMS += [f"Wampler{i}" for i in range(1, 6)]
CERTIFIED_DIGITS = 15


def formula_of(certified: dict) -> str:
    powers = [f"I(x**{power})" for power in range(1, (certified["degree"] or 0) + 1)]
    return "y ~ " + (" + ".join(powers) or ".") + ("" if certified["intercept"] else " - 1")


def correct_digits(values: list[float], certified: list[str]) -> float:
    """Of the worst value."""
    pairs = zip(values, certified, strict=True)
    worst = max(abs(Decimal(value) / Decimal(right) - 1) for value, right in pairs)
    return max(0, -math.log10(max(worst, 10**-CERTIFIED_DIGITS)))


def main(folder: Path) -> None:
    rows = [["problem", "livefit", "its errors", "statsmodels QR", "its errors"]]
    for name, certified in json.loads((folder / "certified.json").read_text()).items():
        frame = pl.read_csv(folder / f"{name}.csv", infer_schema=False).cast(pl.Float64)
        model = Regression(formula_of(certified))
        model.learn_many(frame)
        terms = model.fit().terms
        x = frame.drop("y").to_numpy()
        x = x ** np.arange(1, certified["degree"] + 1) if certified["degree"] else x
        x = sm.add_constant(x) if certified["intercept"] else x
        theirs = sm.OLS(frame["y"].to_numpy(), x).fit(method="qr")
        ours = [term.estimate for term in terms], [term.std_error for term in terms]
        rows.append([name])
        for estimates, errors in (ours, (theirs.params, theirs.bse)):
            rows[-1].append(f"{correct_digits(estimates, certified['coefficients']):.1f}")
            is_exact = not float(certified["residual_sd"])
            digits = (
                None if is_exact else correct_digits(np.nan_to_num(errors), certified["std_errors"])
            )
            rows[-1].append("-" if digits is None else f"{digits:.1f}")
    print(table(rows))


if __name__ == "__main__":
    main(SHARED_DATA / "nist")
