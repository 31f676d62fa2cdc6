"""Reading a formula's inputs, the weight and the time from a batch's columns."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from livefit.design import times
from livefit.design.time_units import TimeUnits
from livefit.design.values import Rejects, labels, level, numbers, without_marks
from livefit.errors import LivefitError, about_cell
from livefit.formula.expressions import Category, Field, Input, TimePart, field_of
from livefit.formula.parser import parse
from livefit.jit import Floats
from livefit.options import EVERY_FIELD, Options

WEIGHT, TIME = -2, -1
"""Where these stand in an array of values, after the inputs."""

SMALLEST_WEIGHT, LARGEST_WEIGHT = 1e-20, 1e20


class Inputs:
    """Reads the values that a formula needs from a batch's columns."""

    def __init__(self, options: Options) -> None:
        self._options = options
        formula = parse(options.formula)
        self.sources, self.time_units = formula.inputs, TimeUnits(options.time_unit)
        self._fields = options.input_fields
        self._targets = [
            row for row, source in enumerate(self.sources) if source in formula.target.inputs
        ]
        self.are_plain = all(isinstance(source, Field) for source in self.sources) and not any(
            (options.weight, options.time, options.valid, options.missing)
        )
        """Whether the values are just the fields as numbers, then 1 and 0."""

    def read(
        self,
        columns: Mapping[str, Any],
        count: int,
        rejects: Rejects,
        learn: bool = True,
        awaits_label: bool = False,
    ) -> tuple[Floats, list[str]]:
        """Values of shape (inputs + 2, count), NaN where missing, and the texts of categories.

        A category's value is the index of its text. A lag's is still that of its own row.
        A field that has no column is missing.
        """
        options, units = self._options, self.time_units if learn else self.time_units.copy()
        columns = {
            field: without_marks(columns[field], options.marks(field))
            if field in columns
            else np.full(count, np.nan)
            for field in self._fields
        }
        values, texts = np.empty((len(self.sources) + 2, count)), list[str]()
        for row, source in enumerate(self.sources):
            values[row] = self._source(source, columns, rejects, texts, units)
        values[WEIGHT], values[TIME] = 1, 0

        def to_learn() -> np.ndarray:
            return np.asarray((self.labelled(values) | awaits_label) & learn)

        if options.weight:
            weights = values[WEIGHT] = self._numbers(options.weight, columns, rejects)
            wrong = ((weights < SMALLEST_WEIGHT) & (weights != 0)) | (weights > LARGEST_WEIGHT)
            limits = f"{SMALLEST_WEIGHT:g} to {LARGEST_WEIGHT:g}, or 0"
            reason = f"{options.weight} is out of range for a weight ({limits})"
            _reject(wrong, reason, rejects, weights)
            absent = np.isnan(weights)
            _reject(absent & to_learn(), f"{options.weight} is missing", rejects)
            values[WEIGHT, absent] = 1
        if options.needs_time and options.time:
            values[TIME] = times.seconds(options.time, columns[options.time], rejects, units=units)
            absent = np.isnan(values[TIME])
            _reject(absent & to_learn(), f"{options.time} is missing", rejects)
        return values, texts

    def time_in(self, cell: Any) -> float:
        """Of a column of one, or NaN. A model that needs no times is never refused one."""
        with contextlib.suppress(LivefitError):
            field, units = str(self._options.time), self.time_units.copy()
            return math.nan if cell is None else times.seconds(field, cell, {}, units=units)[0]
        return math.nan

    def labelled(self, values: Floats) -> np.ndarray:
        return np.asarray(~np.isnan(values[self._targets]).any(axis=0))

    def lacking(self, values: Floats, rejects: Rejects) -> dict[str, np.ndarray]:
        """The fields that some sound rows have no value for, each with a mask of those rows."""
        if not (masks := np.isnan(values[: len(self.sources)])).any():
            return {}
        masks[:, np.fromiter(rejects, np.int64)] = False
        return {
            field_of(self.sources[row]): masks[row] for row in np.flatnonzero(masks.any(axis=1))
        }

    def _source(
        self,
        source: Input,
        columns: Mapping[str, Any],
        rejects: Rejects,
        texts: list[str],
        units: TimeUnits,
    ) -> Floats:
        field = field_of(source)
        if isinstance(source, TimePart):
            moments = times.seconds(field, columns[field], rejects, wall_clock=True, units=units)
            return times.part(source.function, moments)
        if not isinstance(source, Category):
            return self._numbers(field, columns, rejects)
        column = columns[field]
        if isinstance(source.of, TimePart):
            column = self._source(source.of, columns, rejects, texts, units)
        indexes, found = _distinct(field, column, rejects)
        indexes += len(texts)
        texts += found
        return indexes

    def _numbers(self, field: str, columns: Mapping[str, Any], rejects: Rejects) -> Floats:
        values = numbers(field, columns[field], rejects)
        valid = self._options.valid
        if limits := valid.get(field, valid.get(EVERY_FIELD)):
            reason = f"{field} is outside its valid range, {limits[0]:g} to {limits[1]:g}"
            _reject((values < limits[0]) | (values > limits[1]), reason, rejects, values)
        return values


def _distinct(field: str, column: Any, rejects: Rejects) -> tuple[Floats, list[str]]:
    """Each cell's index among the column's distinct levels, and those levels."""
    if isinstance(column, pl.Series) and column.dtype.is_integer() and not column.has_nulls():
        column = column.to_numpy()
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiu":
        distinct, codes = np.unique(column, return_inverse=True)
        indexes = np.where(np.isnan(column), np.nan, codes)
        found = list(map(str, distinct.tolist()))
    else:
        texts = labels(field, column, rejects)
        found = texts.drop_nulls().unique().to_list()
        indexes = texts.cast(pl.Enum(found)).to_physical().to_numpy().astype(float)
    levels = list(map(level, found))
    if blanks := [index for index, text in enumerate(levels) if not text]:
        indexes[np.isin(indexes, blanks)] = np.nan
    return indexes, levels


def _reject(wrong: np.ndarray, reason: str, rejects: Rejects, cells: Floats | None = None) -> None:
    for index in np.flatnonzero(wrong).tolist():
        rejects.setdefault(index, reason if cells is None else about_cell(reason, cells[index]))
