"""Running a file through the pipeline."""

import contextlib
import itertools
import math
import os
from pathlib import Path

from livefit import archive
from livefit.errors import LivefitError
from livefit.joining.join import Settled
from livefit.learning.store import UNPLACED
from livefit_worker.background import Background
from livefit_worker.batch import Batch
from livefit_worker.files.inputs import Inputs
from livefit_worker.files.sinks import open_sink
from livefit_worker.messages import Receipt
from livefit_worker.pipeline import Outcome, Pipeline
from livefit_worker.settings.commands import ReplaySettings
from livefit_worker.tally import Tally


class Replay:
    def __init__(self, settings: ReplaySettings, files: contextlib.ExitStack) -> None:
        """Every mistake that can be seen before the first row is raised here."""
        _refuse_to_overwrite(settings.file, settings.out, settings.rejects, settings.save)
        _refuse_to_overwrite(settings.labels, settings.out, settings.rejects, settings.save)
        _refuse_to_overwrite(settings.load, settings.out, settings.rejects)
        if settings.save and (settings.save.is_dir() or not settings.save.parent.is_dir()):
            raise LivefitError(f"--save {settings.save}: name a file, in a folder that exists")
        self._settings, self._inputs = settings, Inputs(settings, files)
        self.pairs, self.tally = self._inputs.pairs, Tally(self._inputs.is_joined)
        model, self._has_partitions = self._inputs.model, (self._inputs.partitions or 1) > 1
        self._pipeline = Pipeline(model, settings)
        self.models = self._pipeline.models
        if settings.load:
            saved = archive.from_bytes(settings.load.read_bytes())
            saved.check_fits(model, keyed=model.key is not None)
            is_unplaced = self._has_partitions and model.order_dependence
            saved.load_into(self.models, UNPLACED if is_unplaced else 0)
        self._write = files.enter_context(open_sink(settings.out))
        self._rejects = settings.rejects and files.enter_context(settings.rejects.open("wb"))
        self._writer = files.enter_context(contextlib.closing(Background()))

    def step(self, rows: Batch | None, labels: Batch | None = None) -> Outcome:
        if self._inputs.is_joined or rows is None:
            outcome = self._pipeline.step_joined(rows, labels)
            self._pipeline.join(0).journal.forget_changes()
        elif self._has_partitions:
            outcome = self._pipeline.step_partitions(rows)
        else:
            outcome = self._pipeline.step(rows)
        if rows:
            self._writer.start(self._write, outcome.predictions)
            self.tally.add(outcome)
            for index, reason in outcome.faults.items() if self._rejects else ():
                self._reject(Receipt.of(rows, index), reason, {})
        else:
            self.tally.learnt += outcome.learnt
        self._settle(outcome.settled)
        return outcome

    def finish(self) -> None:
        self._writer.wait()
        for join in self._pipeline.joins.values():
            self._settle(join.wait(math.inf))
        settings, tally = self._settings, self.tally
        # Loaded models may only be asked to predict.
        if not tally.learnt and not (settings.load and tally.predicted):
            reason = self._inputs.absent_field() or tally.why_nothing_was_learnt()
            raise LivefitError(f"nothing was learnt: {reason}")
        if settings.save:
            _replace(settings.save, archive.to_bytes(self.models))

    def _settle(self, settled: Settled) -> None:
        self.tally.add_labels(settled)
        source = {"file": str(self._settings.labels)} if self._settings.labels else {}
        for receipt, reason in settled.refused:
            self._reject(Receipt.unpack(receipt), reason, source)

    def _reject(self, receipt: Receipt, reason: str, source: dict[str, str]) -> None:
        if self._rejects:
            self._rejects.write(receipt.reject(reason, source) + b"\n")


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
