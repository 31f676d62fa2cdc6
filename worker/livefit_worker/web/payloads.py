"""What the HTTP API takes and gives, beside the model document."""

from typing import Any

from pydantic import BaseModel, Field

from livefit.report.documents import Fit


class Reason(BaseModel):
    """One kind of reject, with an example."""

    reason: str
    count: int
    example: str = Field(description="the start of the latest such record")


class Status(BaseModel):
    """How the whole pipeline is doing."""

    name: str
    formula: str
    features: list[str] = Field(description="the fields that a prediction needs")
    is_keyed: bool
    models: int
    learnt: int
    rejected: int
    reasons: list[Reason] = Field(description="of the rejects that the dashboard has seen")
    rows_per_s: float
    lag: int | None = Field(description="offsets not yet committed; null for a replay")
    idle_s: float | None = Field(description="since the last new row")
    finished: bool
    problem: str | None


class Listed(BaseModel):
    """One line of the list of models."""

    key: str | None
    n: int
    rmse: float | None = Field(description="of the exact model's recent predictions")
    drifting: bool


class Point(BaseModel):
    """A model at one moment. Estimates and errors are by learner."""

    learnt: int
    estimates: dict[str, dict[str, float | None]]
    bands: dict[str, tuple[float | None, float | None]]
    rmse: dict[str, float | None]
    baseline_rmse: float | None
    alarms: int


class View(BaseModel):
    """All that the page shows of one model."""

    model: Fit | None
    equation: str = ""
    history: list[Point] = []
    is_first: bool = Field(True, description="if not, `history` has only what is new")
    predictions: dict[str, list[float | None]] = {}


class Update(BaseModel):
    """One server-sent event."""

    status: Status
    view: View | None = Field(description="null when the model has not changed")


class Question(BaseModel):
    """A row to predict."""

    key: str | None = None
    row: dict[str, Any]


class Answer(BaseModel):
    """A prediction with its interval."""

    prediction: float | None
    lower: float | None
    upper: float | None
    n: int
    status: str
