"""Running a file through the pipeline."""

import contextlib
import math

from livefit import archive
from livefit.engine import Settled
from livefit.errors import LivefitError
from livefit.memory import MemoryShortage
from livefit.parts import UNPLACED
from livefit_worker.background import Background
from livefit_worker.columns.batch import Batch
from livefit_worker.files.outputs import Outputs, refuse_to_overwrite
from livefit_worker.files.sinks import open_sink
from livefit_worker.files.streams import Streams
from livefit_worker.files.summary import Summary
from livefit_worker.messages import DeadLetter
from livefit_worker.pipeline import Outcome, Pipeline
from livefit_worker.settings.commands import ReplaySettings


class Replay:
    """Feeds a file to a pipeline, and writes its predictions, rejects and models."""

    def __init__(self, settings: ReplaySettings, files: contextlib.ExitStack) -> None:
        """Every mistake that can be seen before the first row is raised here."""
        refuse_to_overwrite(settings.file, settings.out, settings.rejects, settings.save)
        refuse_to_overwrite(settings.labels, settings.out, settings.rejects, settings.save)
        refuse_to_overwrite(settings.load, settings.out, settings.rejects)
        if settings.save and (settings.save.is_dir() or not settings.save.parent.is_dir()):
            raise LivefitError(f"--save {settings.save}: name a file, in a folder that exists")
        self._settings, self._streams = settings, Streams(settings, files)
        self.pairs, self.summary = self._streams.pairs, Summary(self._streams.is_joined)
        model, self._has_partitions = self._streams.model, (self._streams.partitions or 1) > 1
        self._pipeline = Pipeline(model, settings)
        self.engine = self._pipeline.engine
        if settings.load:
            saved = archive.from_bytes(settings.load.read_bytes())
            saved.check_fits(model, keyed=model.key is not None)
            is_unplaced = self._has_partitions and model.order_dependence
            saved.load_into(self.engine, UNPLACED if is_unplaced else 0)
            self._streams.time_units.adopt(self.engine.time_units.settled)
        self._outputs = files.enter_context(Outputs(is_repeatable=settings.file.is_file()))
        self._write = files.enter_context(open_sink(settings.out, self._outputs))
        self._rejects = settings.rejects and self._outputs.open(settings.rejects)
        self._writer = files.enter_context(contextlib.closing(Background()))
        self._has_own_labels = bool(settings.label_time and not settings.labels)
        self._rejected: set[tuple[int, ...]] = set()  # rows whose own labels are still to come

    def step(self, rows: Batch | None, labels: Batch | None = None) -> Outcome:
        if self._streams.is_joined or rows is None:
            [outcome] = self._pipeline.run([self._pipeline.read_joined(rows, labels)])
            self._pipeline.join(0).changelog.forget_changes()
        elif self._has_partitions:
            outcome = self._pipeline.step_partitions(rows)
        else:
            outcome = self._pipeline.step(rows)
        reasons = (*outcome.rejects.values(), *(why for _, why in outcome.settled.refused))
        for shortage in (reason for reason in reasons if isinstance(reason, MemoryShortage)):
            raise LivefitError(f"after {self.summary.read:,} rows, memory is short: {shortage}")
        self.summary.add(outcome, rows)
        if rows:
            self._writer.start(self._write, outcome.predictions)
            if self._has_own_labels:
                found = outcome.rejects.keys() - rows.rejects.keys()
                self._rejected.update(tuple(rows.origin(index).values()) for index in found)
            for index, reason in outcome.rejects.items() if self._rejects else ():
                self._reject(DeadLetter.of(rows, index), reason, {})
        self._settle(outcome.settled)
        return outcome

    def finish(self) -> None:
        self._writer.wait()
        for join in self._pipeline.joins.values():
            self._settle(join.wait(math.inf))
        settings, summary = self._settings, self.summary
        # Loaded models may only be asked to predict.
        if not summary.statistics.learnt and not (settings.load and summary.statistics.usable):
            self._outputs.survivor = self._rejects or None
            reason = self._streams.absent_field() or summary.why_nothing_was_learnt(
                self.engine.design.formula
            )
            raise LivefitError(f"nothing was learnt: {reason}")
        if settings.save:
            data = archive.to_bytes(self.engine, settings.key)
            self._outputs.open(settings.save, is_precious=True).write(data)

    def _settle(self, settled: Settled) -> None:
        refused = [(DeadLetter.unpack(letter), reason) for letter, reason in settled.refused]
        source = {"file": str(self._settings.labels)} if self._settings.labels else {}
        if self._has_own_labels:
            refused = [
                (r, why) for r, why in refused if tuple(r.origin.values()) not in self._rejected
            ]
        self.summary.add_labels(settled, refused, self._has_own_labels)
        for letter, reason in refused:
            self._reject(letter, reason, source)

    def _reject(self, letter: DeadLetter, reason: str, source: dict[str, str]) -> None:
        if self._rejects:
            self._rejects.write(letter.reject(reason, source) + b"\n")
