"""Rows and their late labels in the order in which they came, from two files or from one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from livefit.design import times
from livefit.design.time_units import TimeUnits
from livefit.design.values import MISSING_MARKS
from livefit.eventtime import steady
from livefit.jit import Floats
from livefit_worker.columns.batch import Batch
from livefit_worker.columns.merge import Merge
from livefit_worker.pipeline import ARRIVAL

Pair = tuple[Batch | None, Batch | None]
"""Rows, and labels."""

_BATCH, _INDEX = "@batch", "@index"
_PER_ROW_S = 1e-9
"""Without times, records arrive by their row numbers, and nothing waits too long."""


def timed(batches: Iterable[Batch], field: str | None, units: TimeUnits) -> Iterator[Batch]:
    count = 0
    for batch in batches:
        numbers = np.arange(count, count := count + batch.count) * _PER_ROW_S
        arrivals = (
            times.seconds(field, batch.columns[field], batch.rejects, units=units)
            if field
            else numbers
        )
        batch.columns[ARRIVAL] = arrivals
        yield batch


def is_in_order(batches: Iterable[Batch]) -> bool:
    latest = -np.inf
    for batch in batches:
        arrivals = np.append(latest, batch.columns[ARRIVAL])
        arrivals = arrivals[~np.isnan(arrivals)]
        if (arrivals[1:] < arrivals[:-1]).any():
            return False
        latest = arrivals[-1]
    return True


def from_two_files(rows: Iterator[Batch], labels: Iterator[Batch]) -> Iterator[Pair]:
    merge, unread = Merge[int, Batch](), {0: rows, 1: labels}
    while True:
        for side in list(filter(merge.lacks, unread)):
            if (batch := next(unread[side], None)) is None:
                del unread[side]
            else:
                merge.add(side, batch, batch.columns[ARRIVAL])
        if found := merge.take(unread):
            yield found.get(0), found.get(1)
        elif not unread:
            return


def from_one_file(
    rows: Iterable[Batch], targets: list[str], names: list[str], field: str, units: TimeUnits
) -> Iterator[Pair]:
    """Each row's `targets` are taken from it, and come as a label, of `names`, at its `field`.

    A label that is refused is reported as its whole row.
    """
    originals: dict[int, Callable[[int], bytes]] = {}  # of the batches that have labels to come
    future, texts = pl.DataFrame(), pl.col(targets).str.strip_chars().str.to_lowercase()
    is_given = pl.all_horizontal(~texts.is_in(MISSING_MARKS))
    for number, batch in enumerate(rows):
        originals[number] = batch.original
        arrivals = steady(batch.columns[ARRIVAL])
        known = times.seconds(field, batch.columns[field], batch.rejects, units=units)
        labels = _labels_of(batch, number, names, np.maximum(known, arrivals))
        future = pl.concat([future, labels.drop_nans(ARRIVAL).filter(is_given)])
        is_due = future[ARRIVAL] < arrivals[-1]
        due, future = future.filter(is_due), future.filter(~is_due)
        features = {name: cells for name, cells in batch.columns.items() if name not in targets}
        yield replace(batch, columns=features), _as_batch(due, originals)
        originals = {number: originals[number] for number in future[_BATCH].unique()}
    yield None, _as_batch(future, originals)


def _labels_of(batch: Batch, number: int, names: list[str], arrivals: Floats) -> pl.DataFrame:
    columns = (pl.Series(name, batch.columns[name]) for name in names)
    cells = ((c.fill_nan(None) if c.dtype.is_float() else c).cast(pl.String) for c in columns)
    origins = (pl.Series(f"@{name}", column) for name, column in (batch.origins or {}).items())
    labels = pl.DataFrame([*cells, *origins, pl.Series(ARRIVAL, arrivals)])
    labels = labels.with_row_index(_INDEX).with_columns(pl.lit(number).alias(_BATCH))
    return labels.filter(~np.isin(np.arange(batch.count), list(batch.rejects)))


def _as_batch(labels: pl.DataFrame, originals: dict[int, Callable[[int], bytes]]) -> Batch | None:
    if labels.is_empty():
        return None
    labels = labels.sort(ARRIVAL, maintain_order=True)
    places = [name for name in ("@row", "@partition", "@offset") if name in labels]
    cells = labels.drop(ARRIVAL, _BATCH, _INDEX, *places)
    batches, indexes = labels[_BATCH].to_numpy(), labels[_INDEX].to_numpy()
    return Batch(
        len(labels),
        cells.to_dict() | {ARRIVAL: labels[ARRIVAL].to_numpy()},
        {},
        lambda index: originals[batches[index]](int(indexes[index])),
        {name[1:]: labels[name].to_numpy() for name in places},
    )
