"""Running a file through the pipeline."""

import contextlib
import itertools
from collections.abc import Callable
from pathlib import Path

import polars as pl

from livefit.errors import LivefitError
from livefit.models import Models
from livefit_worker.background import Background
from livefit_worker.files.sinks import open_sink
from livefit_worker.files.source import open_source
from livefit_worker.messages import Reject
from livefit_worker.pipeline import Pipeline
from livefit_worker.settings import ReplaySettings
from livefit_worker.tally import Tally


def replay(
    settings: ReplaySettings, on_progress: Callable[[Tally], None] = lambda tally: None
) -> tuple[Models, Tally]:
    _refuse_to_overwrite(settings.file, settings.out, settings.rejects)
    tally = Tally()
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(open_source(settings.file, settings))
        write = stack.enter_context(open_sink(settings.out))
        rejects = settings.rejects and stack.enter_context(settings.rejects.open("wb"))
        writer = stack.enter_context(contextlib.closing(Background()))
        pipeline = Pipeline(source.model)
        for batch in source.batches():
            outcome = pipeline.step(batch)
            first_row = tally.read + 1
            rows = pl.Series("row", outcome.accepted + first_row)
            writer.start(write, outcome.predictions.hstack([rows]))
            if rejects:
                for index, reason in outcome.faults.items():
                    origin = {"row": first_row + index}
                    rejects.write(Reject.encode(batch.original(index), reason, origin) + b"\n")
            tally.add(outcome)
            on_progress(tally)
        writer.wait()
    if not tally.learnt:
        reason = source.absent_field() or tally.why_nothing_was_learnt()
        raise LivefitError(f"nothing was learnt: {reason}")
    return pipeline.models, tally


def _refuse_to_overwrite(*paths: Path | None) -> None:
    for a, b in itertools.combinations(filter(None, paths), 2):
        if a.resolve() == b.resolve() or (a.exists() and b.exists() and a.samefile(b)):
            raise LivefitError(f"{b} would overwrite {a}: choose another name")
