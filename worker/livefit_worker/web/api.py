"""The HTTP API, and the page that is its client."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from importlib import metadata
from pathlib import Path
from typing import Annotated

import polars as pl
from fastapi import FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles

from livefit.errors import LivefitError
from livefit.report.documents import Coefficient, Fit
from livefit_worker.files.sinks import defused
from livefit_worker.web.dashboard_state import DashboardState, UnknownKeyError
from livefit_worker.web.payloads import Answer, Listed, Question, Status, Update

UPDATE_INTERVAL_S = 0.3
HEARTBEAT_S = 1.0
MODELS_PER_EXPORT_CHUNK = 500

_PAGE = Path(__file__).with_name("page")
_PLOTLY = "plotly/package_data/plotly.min.js"


def add_dashboard(app: FastAPI, state: DashboardState) -> None:
    @app.get("/api/status")
    def status() -> Status:
        """Throughput, lag and rejects."""
        return state.status()

    @app.get("/api/models")
    def list_models(
        search: str = "", limit: Annotated[int, Query(ge=1, le=1000)] = 50
    ) -> list[Listed]:
        """The models whose keys contain `search`, worst recent error first."""
        return state.worst(search, limit)

    @app.get("/api/model")
    def refit(key: str | None = None, covariance: bool = False) -> Fit:
        """Refit one model now, and give its running sums too."""
        return state.refit(key, covariance)

    @app.post("/api/predict")
    def predict(question: Question) -> Answer:
        """Predict a row, which is not learnt."""
        return Answer(**state.predict(question.key, question.row)._asdict())

    @app.get("/api/events", responses={200: {"model": Update}})
    def events(key: str | None = None) -> StreamingResponse:
        """Server-sent events: an update whenever the pipeline moves, and at least every second."""
        return StreamingResponse(_updates(state, key), media_type="text/event-stream")

    @app.get("/api/export.csv")
    def export() -> StreamingResponse:
        """Every model's coefficients."""
        return StreamingResponse(_coefficients_csv(state), media_type="text/csv")

    @app.get("/", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html")

    @app.get("/plotly.js", include_in_schema=False)
    def plotly() -> FileResponse:
        return FileResponse(str(metadata.distribution("plotly").locate_file(_PLOTLY)))

    @app.exception_handler(LivefitError)
    def explain(request: Request, error: LivefitError) -> JSONResponse:
        return JSONResponse(
            {"detail": str(error)}, 404 if isinstance(error, UnknownKeyError) else 422
        )

    @app.exception_handler(RequestValidationError)
    def explain_request(request: Request, error: RequestValidationError) -> JSONResponse:
        # FastAPI's own answer repeats the input, which fails when that holds NaN.
        problems = (f"{'.'.join(map(str, p['loc']))}: {p['msg']}" for p in error.errors())
        return JSONResponse({"detail": "; ".join(problems)}, 422)

    app.mount("/page", StaticFiles(directory=_PAGE))


async def _updates(state: DashboardState, key: str | None) -> AsyncIterator[str]:
    """Nothing is computed for a browser until it has taken the last update."""
    version, learnt, sent = -1, None, 0.0

    def update(changed: bool) -> Update:
        return Update(status=state.status(), view=state.view(key, learnt) if changed else None)

    yield "retry: 1000\n\n"
    while True:
        changed, version = state.version != version, state.version
        if changed or time.monotonic() - sent >= HEARTBEAT_S:
            news, sent = await asyncio.to_thread(update, changed), time.monotonic()
            if news.view:
                fit = news.view.model
                key, learnt = (fit.key, fit.learnt) if fit else (key, None)
            yield f"data: {news.model_dump_json()}\n\n"
        await asyncio.sleep(UPDATE_INTERVAL_S)


def _coefficients_csv(state: DashboardState) -> Iterator[str]:
    keys = state.keys()
    schema: dict[str, type[pl.DataType]] = {"key": pl.String, "n": pl.Int64, "name": pl.String}
    schema |= {field: pl.Float64 for field in Coefficient.model_fields if field != "name"}
    for start in range(0, len(keys) or 1, MODELS_PER_EXPORT_CHUNK):
        fits = state.fits(keys[start : start + MODELS_PER_EXPORT_CHUNK])
        rows = [{"key": fit.key, "n": fit.n, **dict(term)} for fit in fits for term in fit.terms]
        yield defused(pl.DataFrame(rows, schema)).write_csv(include_header=not start)
