"""What a replay reads: its rows, and any late labels, numbered and paced."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from livefit.design import times
from livefit.design.time_units import TimeUnits
from livefit.errors import LivefitError
from livefit.formula.parser import parse
from livefit_worker.background import read_ahead
from livefit_worker.columns.batch import Batch
from livefit_worker.files import labels, ordering
from livefit_worker.files.labels import Pair
from livefit_worker.files.pacing import paced
from livefit_worker.files.source import Source, open_source
from livefit_worker.pipeline import ARRIVAL
from livefit_worker.settings.commands import ReplaySettings
from livefit_worker.settings.fields import MESSAGE_TIME, Fields
from livefit_worker.settings.model import ModelSettings


class Streams:
    """Opens a replay's files, and gives their rows and labels in the order to take them."""

    def __init__(self, settings: ReplaySettings, files: contextlib.ExitStack) -> None:
        self._settings, self._files = settings, files
        self.is_joined = bool(settings.labels or settings.label_time)
        self.time_units = TimeUnits(settings.time_unit)
        self._sources: list[Source] = []
        self._rows = self._open(settings.file, self._row_fields(settings))
        self.partitions = self._rows.partitions
        """Of the topic, for a recording; otherwise None."""
        self.model = model = self._resolved(settings.model_only(on_kafka=bool(self.partitions)))
        model.require_one_order(self.partitions or 1)
        self._time = model.time or (MESSAGE_TIME if self.partitions else None)
        if settings.speed and settings.speed.endswith("x") and not self._time:
            raise LivefitError(f"--speed {settings.speed} needs the rows' times: add --time")
        rows = _numbered(self._rows.batches(fields := self._row_fields(model)))
        if settings.file.is_file():  # a thread that waits on a pipe could not be interrupted
            rows = files.enter_context(contextlib.closing(read_ahead(rows)))
        if settings.label_time:
            rows = self._by_time(rows, settings.file, fields, str(self._time))
        elif not (self.is_joined or self.partitions or settings.order == "file"):
            rows = self._oldest_first(rows)
        rows = paced(rows, settings.speed, self._seconds)
        self.pairs: Iterator[Pair] = (
            self._joined(rows) if self.is_joined else ((r, None) for r in rows)
        )

    def absent_field(self) -> str | None:
        return next(filter(None, (source.absent_field() for source in self._sources)), None)

    def _open(self, path: Path, fields: Fields) -> Source:
        self._sources.append(self._files.enter_context(open_source(path, self._settings, fields)))
        return self._sources[-1]

    def _resolved(self, model: ModelSettings) -> ModelSettings:
        if not parse(model.formula).has_dot:
            return model
        return model.resolved([n for n in self._rows.names() if n != self._settings.label_time])

    def _row_fields(self, model: ModelSettings) -> Fields:
        settings, fields, formula = self._settings, model.fields, parse(model.formula)
        if settings.labels:
            return replace(fields, optional=formula.label_fields)
        if settings.load:  # loaded models may be given rows only to predict
            needed = {*formula.features, *model.name_fields}
            fields = replace(fields, optional=set(fields.names) - needed)
        return _with_time(fields, settings.label_time)

    def _seconds(self, batch: Batch) -> np.ndarray:
        return times.seconds(
            str(self._time), batch.columns[str(self._time)], {}, units=self.time_units
        )

    def _oldest_first(self, rows: Iterator[Batch]) -> Iterator[Batch]:
        settings, model = self._settings, self.model
        if (time := model.time) and (not settings.load or time in self._rows.names()):
            order = ordering.TimeOrder(time, model.key, model.order_dependence)
            return order.oldest_first(rows, settings.order == "time", settings.file.is_file())
        if need := model.order_dependence:
            return ordering.unless_newest_first(rows, self._rows.cells, model.key, need)
        return rows

    def _by_time(
        self, batches: Iterator[Batch], path: Path, fields: Fields, time: str
    ) -> Iterator[Batch]:
        """A first pass over a file's times spares it the memory of sorting, if it needs none."""
        units, only_times = self.time_units, Fields([time], times=[time])
        batches = labels.timed(batches, time, units)
        if path.is_file():
            settings = self._settings.model_copy(update={"keep_totals": True})
            with open_source(path, settings, fields) as source:
                if labels.is_in_order(labels.timed(source.batches(only_times), time, units)):
                    return batches
        return ordering.sorted_by(batches, lambda batch: batch.columns[ARRIVAL])

    def _joined(self, rows: Iterator[Batch]) -> Iterator[Pair]:
        path, time = self._settings.labels, self._settings.label_time
        fields = self.model.label_fields
        if not path:
            targets = parse(self.model.formula).label_fields
            return labels.from_one_file(rows, targets, fields.names, str(time), self.time_units)
        source = self._open(path, fields := _with_time(fields, time))
        late = _numbered(source.batches(fields))
        if time:
            return labels.from_two_files(rows, self._by_time(late, path, fields, time))
        time = MESSAGE_TIME if source.partitions and self.partitions else None
        return labels.from_two_files(
            *(labels.timed(side, time, self.time_units) for side in (rows, late))
        )


def _with_time(fields: Fields, name: str | None) -> Fields:
    if name is None:
        return fields
    return replace(
        fields, names=list(dict.fromkeys([*fields.names, name])), times={*fields.times, name}
    )


def _numbered(batches: Iterator[Batch]) -> Iterator[Batch]:
    count = 0
    for batch in batches:
        batch.origins = batch.origins or {"row": np.arange(count, count + batch.count) + 1}
        count += batch.count
        yield batch
