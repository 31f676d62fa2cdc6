"""Putting a file's rows in the order of their times, where its author meant that."""

import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl

from livefit.jit import Floats
from livefit.terms.dates import read_dates
from livefit.terms.direction import is_newest_first
from livefit.terms.values import labels
from livefit_worker.batch import Batch
from livefit_worker.files.spelling import DATES

SORTED_ROWS = 32_768

Times = Callable[[Batch], Floats]


def sorted_by(batches: Iterable[Batch], times: Times, backwards: bool = False) -> Iterator[Batch]:
    """This holds them all in memory. Rows of one time keep their order, or go `backwards`."""
    if batches := list(batches):
        moments = np.concatenate(list(map(times, batches)))
        rows = np.arange(len(moments))[:: -1 if backwards else 1]
        order, whole = rows[np.argsort(moments[rows], kind="stable")], Batch.joined(batches)
        del batches
        yield from map(whole.take, np.split(order, range(SORTED_ROWS, len(order), SORTED_ROWS)))


def oldest_first(
    batches: Iterator[Batch], times: Times, key: str | None, always_sort: bool
) -> Iterator[Batch]:
    """A file that runs newest first is sorted. Any other passes through, unless `always_sort`."""
    head, is_backwards = _look_ahead(batches, times, key)
    batches = itertools.chain(head, batches)
    del head
    yield from sorted_by(batches, times, is_backwards) if is_backwards or always_sort else batches


def dates_that_run_back(batch: Batch, key: str | None) -> str | None:
    """The name of a column of dates that runs newest first, in a batch of a file's first rows."""
    for name, cells in batch.columns.items():
        texts = labels(name, cells, {})
        readings = [texts, *(read(texts) for read in DATES.readings.values())]
        if any(read_dates(reading[:1], False).count() for reading in readings):
            moments = max((read_dates(reading, False) for reading in readings), key=pl.Series.count)
            if is_newest_first(moments.to_numpy().astype(float), _keys(batch, key)):
                return name
    return None


def _look_ahead(
    batches: Iterator[Batch], times: Times, key: str | None
) -> tuple[list[Batch], bool]:
    head, moments, keys = [], np.zeros(0), pl.Series(dtype=pl.String)
    for batch in batches:
        head.append(batch)
        moments, keys = np.append(moments, times(batch)), keys.append(_keys(batch, key))
        if (answer := is_newest_first(moments, keys, is_whole=False)) is not None:
            return head, answer
    return head, bool(is_newest_first(moments, keys))


def _keys(batch: Batch, key: str | None) -> pl.Series:
    if key is None:
        return pl.repeat("", len(batch), eager=True)
    return labels(key, batch.columns[key], {})
