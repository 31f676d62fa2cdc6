"""Putting a file's rows in the order of their times, where its author meant that."""

import itertools
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from livefit.design import times
from livefit.design.dates import read_dates
from livefit.design.direction import MOST_ROWS, is_jumbled, is_newest_first
from livefit.design.values import Rejects, labels
from livefit.errors import LivefitError
from livefit.jit import Floats
from livefit_worker.columns.batch import Batch
from livefit_worker.files.spelling import DATES

SORTED_ROWS = 32_768
LOOKS_AT_ROWS = (4, 32, 256, 5_000)
"""After so many rows, a file without --time is looked over for dates that run back."""
_TIME_NAME = r"(?i).*(date|datum|time|stamp).*|year|period|ts?"


def sorted_by(
    batches: Iterable[Batch], moments_of: Callable[[Batch], Floats], backwards: bool = False
) -> Iterator[Batch]:
    """This holds them all in memory. Rows of one time keep their order, or go `backwards`."""
    if batches := list(batches):
        moments = np.concatenate(list(map(moments_of, batches)))
        rows = np.arange(len(moments))[:: -1 if backwards else 1]
        order, whole = rows[np.argsort(moments[rows], kind="stable")], Batch.joined(batches)
        del batches
        yield from map(whole.take, np.split(order, range(SORTED_ROWS, len(order), SORTED_ROWS)))


class TimeOrder:
    """The order of a file's rows, for a model with `--time`."""

    def __init__(self, time: str, key: str | None, need: str | None) -> None:
        """`need` names what makes the model depend on the order, if anything does."""
        self._time, self._key, self._need = time, key, need

    def oldest_first(
        self, batches: Iterator[Batch], always: bool, is_file: bool
    ) -> Iterator[Batch]:
        """Sort a file that runs newest first, or `always`. A pipe is hardly held up."""
        head, rejects = list[Batch](), Rejects()
        moments, keys = np.zeros(0), pl.Series(dtype=pl.String)
        for batch in batches:
            head.append(batch)
            first = batch.split(MOST_ROWS - len(moments))[0]
            found = times.seconds(self._time, first.columns[self._time], rejects)
            moments, keys = np.append(moments, found), keys.append(self._keys(first))
            is_known = is_newest_first(moments, keys, is_whole=False) is not None
            if len(moments) == MOST_ROWS or (is_known and not (is_file and self._need)):
                break
        if rejects and np.isnan(moments).all() and (always or self._need):
            raise LivefitError(
                f"{rejects[min(rejects)]}, so the order is unknown: see --order file"
            )
        is_backwards, batches = bool(is_newest_first(moments, keys)), itertools.chain(head, batches)
        del head
        if is_backwards or always:
            batches = sorted_by(batches, self._moments, is_backwards)
        elif is_file and self._need and is_jumbled(moments, keys):
            raise LivefitError(
                f"the rows are not in the order of {self._time}, and {self._need} needs one: "
                "say --order time, or --order file"
            )
        yield from batches

    def _keys(self, batch: Batch) -> pl.Series:
        if self._key is None:
            return pl.repeat("", len(batch), eager=True)
        return labels(self._key, batch.columns[self._key], {})

    def _moments(self, batch: Batch) -> Floats:
        """Any unit gives the same order. A row whose time is not readable has no place."""
        return times.seconds(self._time, batch.columns[self._time], batch.rejects)


def unless_newest_first(
    batches: Iterator[Batch], cells: Callable[[bytes], dict[str, Any]], key: str | None, need: str
) -> Iterator[Batch]:
    """Stop if the dates in any column run back, for a model that has no `--time` to sort by."""
    head, rows, is_known = list[Batch](), list[dict[str, Any]](), False
    for batch in batches:
        head.append(batch)
        for index in range(len(batch)):
            rows.append(cells(batch.original(index)))
            if len(rows) in LOOKS_AT_ROWS and (
                is_known := _check(rows, key, need, len(rows) == LOOKS_AT_ROWS[-1])
            ):
                break
        if is_known:
            break
    else:
        _check(rows, key, need, is_whole=True)
    yield from head
    del head, rows
    yield from batches


def _check(rows: list[dict[str, Any]], key: str | None, need: str, is_whole: bool) -> bool:
    """Whether these rows are enough to tell that no column of dates runs back."""

    def column(name: str | None, some: list[dict[str, Any]] = rows) -> pl.Series:
        return labels("", [row.get(str(name)) for row in some], {}).str.strip_chars()

    is_known, first = True, rows[: LOOKS_AT_ROWS[0]]
    for name in dict.fromkeys(name for row in first for name in row):
        has_date = column(name, first).str.contains(r"^\w+[-/. ]\w+[-/., ]+\d").any()
        if has_date or re.fullmatch(_TIME_NAME, name):
            moments = _any_times(column(name), has_date)
            answer = not np.isnan(moments).all() and is_newest_first(moments, column(key), is_whole)
            if answer:
                raise LivefitError(
                    f"{name} runs newest first, and {need} needs the oldest first: "
                    f"say --time {shlex.quote(name)}, or --order file"
                )
            is_known &= answer is not None
    return is_known


def _any_times(texts: pl.Series, are_dates: bool) -> Floats:
    if not are_dates:  # a number below this is more likely a duration than a year
        numbers = texts.cast(pl.Float64, strict=False)
        return numbers.set((numbers < 1_600).fill_null(False), None).to_numpy()
    readings = [texts, *(read(texts) for read in DATES.readings.values())]
    moments = max((read_dates(reading, False) for reading in readings), key=pl.Series.count)
    return moments.cast(pl.Float64).to_numpy()
