"""The model document: a fit with its uncertainty, as JSON or as a table."""

from pydantic import BaseModel, Field

from livefit.tables import figure, table


class Coefficient(BaseModel):
    """One term. Every figure is null when the data cannot determine it."""

    name: str
    estimate: float | None
    std_error: float | None
    t: float | None
    p_value: float | None
    lower: float | None = Field(description="of the 95% confidence interval")
    upper: float | None


class Fit(BaseModel):
    key: str | None
    formula: str
    target: str
    n: int
    dof: int = Field(description="residual degrees of freedom")
    r_squared: float | None = Field(description="uncentred when there is no intercept")
    residual_sd: float | None
    terms: list[Coefficient]
    sums: dict[str, float] | None = Field(None, exclude_if=lambda sums: sums is None)

    @property
    def coefficients(self) -> dict[str, float | None]:
        return {term.name: term.estimate for term in self.terms}

    @property
    def equation(self) -> str:
        parts = [
            figure(term.estimate) + ("" if term.name == "Intercept" else f" {term.name}")
            for term in self.terms
            if term.estimate is not None
        ]
        return f"{self.target} = " + (" + ".join(parts).replace(" + -", " - ") or "?")

    def __str__(self) -> str:
        header = ["term", "estimate", "std error", "t", "p", "95% from", "to"]
        rows = [
            [
                term.name,
                *(figure(term.estimate), figure(term.std_error)),
                *(figure(term.t, 3), figure(term.p_value, 2)),
                *(figure(term.lower), figure(term.upper)),
            ]
            for term in self.terms
        ]
        lines = [
            self.equation if self.key is None else f"{self.key!r}: {self.equation}",
            "",
            table([header, *rows]),
            "",
            f"n {self.n:,}   R² {figure(self.r_squared)}   residual SD {figure(self.residual_sd)}",
        ]
        if unknown := [term.name for term in self.terms if term.estimate is None]:
            lines.append(
                f"Not determined (constant, collinear or too few rows): {', '.join(unknown)}"
            )
        if self.sums:
            lines += ["", table([[name, figure(total, 17)] for name, total in self.sums.items()])]
        return "\n".join(lines)
