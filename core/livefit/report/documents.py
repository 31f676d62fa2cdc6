"""The model document: a fit with its uncertainty, as JSON or as a table."""

import itertools
from typing import Literal

from pydantic import BaseModel, Field

from livefit.options import Inference
from livefit.text import figure, printable, table


class Coefficient(BaseModel):
    """One term. Every figure is null when the data cannot determine it."""

    name: str
    estimate: float | None
    std_error: float | None
    t: float | None
    p_value: float | None
    lower: float | None = Field(description="of the confidence interval")
    upper: float | None


class Score(BaseModel):
    """The errors of the `ok` predictions as published. The baseline predicts the running mean."""

    rows: float
    mae: float | None
    rmse: float | None
    r_squared: float | None
    coverage: float | None = Field(description="the share of intervals that held the actual value")
    baseline_mae: float | None
    baseline_rmse: float | None


class Scores(BaseModel):
    """A learner's scores over all its rows, and over its recent ones."""

    lifetime: Score
    recent: Score


def score_table(learners: dict[str, Scores]) -> str:
    rows = [["prediction error", "MAE", "RMSE", "R²", "in interval", "mean's MAE", "RMSE"]]
    for is_recent, (name, scores) in itertools.product((False, True), learners.items()):
        score = scores.recent if is_recent else scores.lifetime
        period = "recent" if is_recent else f"all {score.rows:,.0f} rows"
        rows.append(
            [
                f"{name}, {period}" if len(learners) > 1 else period,
                *map(figure, (score.mae, score.rmse)),
                figure(score.r_squared, 4),
                "-" if score.coverage is None else f"{score.coverage:.1%}",
                *map(figure, (score.baseline_mae, score.baseline_rmse)),
            ]
        )
    return table(rows)


class Drift(BaseModel):
    """What the test for drift has found in a model's errors."""

    active: bool
    alarms: int
    direction: Literal["high", "low"] | None = Field(
        description="of the actuals or the term's coefficient, at the last alarm"
    )
    term: str | None = Field(None, description="`Intercept` for a shift in the errors' mean")
    row: int | None = Field(None, description="where it was seen, counted as `learnt` is")
    time: str | None = None
    rows_since: int | None
    autocorrelation: float | None = Field(description="of successive prediction errors")


class Outliers(BaseModel):
    """The gross values that a model has met, with the latest of them."""

    count: int = 0
    term: str | None = None
    value: float | None = None
    row: int | None = Field(None, description="counted as `learnt` is")
    marks: dict[str, float] = Field({}, description="values that recur like a missing-value mark")

    @property
    def are_found(self) -> bool:
        return bool(self.count or self.marks)


class Compared(BaseModel):
    """Another learner on the same rows, scored on those that the exact model is scored on."""

    learner: str
    coefficients: dict[str, float | None]
    scores: Scores
    diverged: bool = False
    shards: int = Field(1, description="river runs apart on each partition that feeds the model")


class Fit(BaseModel):
    """One model as users see it: its coefficients, their uncertainty and its scores."""

    key: str | None
    formula: str
    target: str
    learner: str = "exact"
    learnt: int = Field(description="all the rows there have been")
    n: int
    effective_n: float = Field(description="less than n under a half-life")
    dof: float = Field(description="residual degrees of freedom")
    level: float
    inference: Inference = Field("classical", description="the kind of the terms' uncertainty")
    intervals: Inference = Field("classical", description="that of the next prediction interval")
    r_squared: float | None = Field(description="uncentred when the terms span no constant")
    residual_sd: float | None
    terms: list[Coefficient]
    scores: Scores
    drift: Drift
    outliers: Outliers = Outliers()
    wild_rows: int = Field(description="not learnt, because their time was wild")
    late_rows: int = Field(description="not learnt, because they were too old to count")
    held_rows: int = Field(description="waiting for more rows to confirm their time")
    compared: list[Compared] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    sums: dict[str, float] | None = Field(None, exclude_if=lambda sums: sums is None)
    covariance: dict[str, dict[str, float]] | None = Field(None, exclude_if=lambda it: it is None)

    @property
    def coefficients(self) -> dict[str, float | None]:
        return {term.name: term.estimate for term in self.terms}

    @property
    def learners(self) -> dict[str, Fit | Compared]:
        """By name, this one first."""
        return {self.learner: self} | {other.learner: other for other in self.compared}

    @property
    def equation(self) -> str:
        parts = [
            figure(term.estimate) + ("" if term.name == "Intercept" else f" {term.name}")
            for term in self.terms
            if term.estimate is not None
        ]
        return f"{self.target} = " + (" + ".join(parts).replace(" + -", " - ") or "?")

    @property
    def _covariance_table(self) -> str:
        rows = [[name, *map(figure, row.values())] for name, row in (self.covariance or {}).items()]
        return table([["covariance", *(row[0] for row in rows)], *rows]) if rows else ""

    def __str__(self) -> str:
        header = ["term", "estimate", "std error", "t", "p", f"{self.level * 100:g}% from", "to"]
        header += [other.learner for other in self.compared]
        rows = [
            [
                term.name,
                *(figure(term.estimate), figure(term.std_error)),
                *(figure(term.t, 3), figure(term.p_value, 2)),
                *(figure(term.lower), figure(term.upper)),
                *(figure(other.coefficients.get(term.name)) for other in self.compared),
            ]
            for term in self.terms
        ]
        n = f"n {self.n:,}" + f" (in effect {self.effective_n:,.1f})" * (self.effective_n != self.n)
        scores = {name: learner.scores for name, learner in self.learners.items()}
        sections = [
            printable(self.equation if self.key is None else f"{self.key}: {self.equation}"),
            table([header, *rows]),
            f"{n}   R² {figure(self.r_squared)}   residual SD {figure(self.residual_sd)}"
            + "   calibrated standard errors" * (self.inference == "calibrated"),
            score_table(scores) if self.scores.lifetime.rows else "",
            table([[name, figure(sum_, 17)] for name, sum_ in self.sums.items()])
            if self.sums
            else "",
            self._covariance_table,
            "\n".join(map(printable, self.notes)),
        ]
        return "\n\n".join(filter(None, sections))
