"""Running a file through the pipeline."""

import contextlib
import itertools
import os
from collections.abc import Callable
from pathlib import Path

import polars as pl

from livefit import archive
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
    _refuse_to_overwrite(settings.file, settings.out, settings.rejects, settings.save)
    _refuse_to_overwrite(settings.load, settings.out, settings.rejects)
    if settings.save and (settings.save.is_dir() or not settings.save.parent.is_dir()):
        raise LivefitError(f"--save {settings.save}: name a file, in a folder that exists")
    tally = Tally()
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(open_source(settings.file, settings))
        pipeline = Pipeline(source.model)
        if settings.load:
            saved = archive.from_bytes(settings.load.read_bytes())
            saved.check_fits(source.model, keyed=settings.key is not None)
            saved.load_into(pipeline.models)
        write = stack.enter_context(open_sink(settings.out))
        rejects = settings.rejects and stack.enter_context(settings.rejects.open("wb"))
        writer = stack.enter_context(contextlib.closing(Background()))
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
    # Loaded models may only be asked to predict.
    if not tally.learnt and not (settings.load and tally.predicted):
        reason = source.absent_field() or tally.why_nothing_was_learnt()
        raise LivefitError(f"nothing was learnt: {reason}")
    if settings.save:
        _replace(settings.save, archive.to_bytes(pipeline.models))
    return pipeline.models, tally


def _replace(path: Path, data: bytes) -> None:
    """All or nothing, since the file may hold the only copy of the models."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _refuse_to_overwrite(*paths: Path | None) -> None:
    for a, b in itertools.combinations(filter(None, paths), 2):
        if a.resolve() == b.resolve() or (a.exists() and b.exists() and a.samefile(b)):
            raise LivefitError(f"{b} would overwrite {a}: choose another name")
