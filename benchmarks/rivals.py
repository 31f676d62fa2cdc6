"""Prediction error of the exact model and river's, on three real files."""

import time

import polars as pl

from benchmarks.harness import SHARED_DATA
from livefit.engine import Engine
from livefit.options import Options

FORMULAS = {
    "hour.csv": "cnt ~ temp + hum + windspeed + C(hr)",
    "beijing-pm25.csv": "pm2.5 ~ DEWP + TEMP + PRES + Iws + C(cbwd)",
    "winequality-white.csv": "quality ~ .",
}


def main() -> None:
    print("| File | Learner | MAE | RMSE | µs a row |\n|---|---|--:|--:|--:|")
    for name, formula in FORMULAS.items():
        separator = ";" if name.startswith("wine") else ","
        frame = pl.read_csv(SHARED_DATA / "real" / name, separator=separator, infer_schema=False)
        for label, extra in {
            "": {"compare": "river-sgd,river-bayes"},
            ", half-life 200": {"half_life": 200},
        }.items():
            engine = Engine(
                Options(formula=formula, **extra).resolved(frame.columns), time.perf_counter
            )
            engine.step(frame.to_dict(), len(frame), {})
            for learner, scores in engine.overall_scores().items():
                errors = f"{scores.lifetime.mae:.4g} | {scores.lifetime.rmse:.4g}"
                cost = 1e6 * engine.seconds[learner] / len(frame)
                print(f"| `{name}` | {learner}{label} | {errors} | {cost:.2g} |")


if __name__ == "__main__":
    main()
