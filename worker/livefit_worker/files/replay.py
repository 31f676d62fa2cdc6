"""Running a file through the pipeline."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from livefit import archive
from livefit.errors import LivefitError
from livefit_worker.background import Background
from livefit_worker.batch import Batch
from livefit_worker.files.pacing import paced
from livefit_worker.files.sinks import open_sink
from livefit_worker.files.source import open_source
from livefit_worker.messages import Reject
from livefit_worker.pipeline import Outcome, Pipeline
from livefit_worker.settings import ReplaySettings
from livefit_worker.tally import Tally


class Replay:
    def __init__(self, settings: ReplaySettings, files: contextlib.ExitStack) -> None:
        """Every mistake that can be seen before the first row is raised here."""
        _refuse_to_overwrite(settings.file, settings.out, settings.rejects, settings.save)
        _refuse_to_overwrite(settings.load, settings.out, settings.rejects)
        if settings.save and (settings.save.is_dir() or not settings.save.parent.is_dir()):
            raise LivefitError(f"--save {settings.save}: name a file, in a folder that exists")
        self._settings, self.tally = settings, Tally()
        self._source = files.enter_context(open_source(settings.file, settings))
        self._pipeline = Pipeline(self._source.model)
        self.models = self._pipeline.models
        if settings.load:
            saved = archive.from_bytes(settings.load.read_bytes())
            saved.check_fits(self._source.model, keyed=settings.key is not None)
            saved.load_into(self.models)
        self._write = files.enter_context(open_sink(settings.out))
        self._rejects = settings.rejects and files.enter_context(settings.rejects.open("wb"))
        self._writer = files.enter_context(contextlib.closing(Background()))

    def batches(self) -> Iterator[Batch]:
        return paced(self._source.batches(), self._settings)

    def step(self, batch: Batch) -> Outcome:
        outcome, first_row = self._pipeline.step(batch), self.tally.read + 1
        rows = pl.Series("row", outcome.accepted + first_row)
        self._writer.start(self._write, outcome.predictions.hstack([rows]))
        if self._rejects:
            for index, reason in outcome.faults.items():
                origin = {"row": first_row + index}
                self._rejects.write(Reject.encode(batch.original(index), reason, origin) + b"\n")
        self.tally.add(outcome)
        return outcome

    def finish(self) -> None:
        self._writer.wait()
        settings, tally = self._settings, self.tally
        # Loaded models may only be asked to predict.
        if not tally.learnt and not (settings.load and tally.predicted):
            reason = self._source.absent_field() or tally.why_nothing_was_learnt()
            raise LivefitError(f"nothing was learnt: {reason}")
        if settings.save:
            _replace(settings.save, archive.to_bytes(self.models))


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
