"""What rows have shown about their models, for a log and for a fit's notes."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from livefit import results as out
from livefit.design.layout import Layout
from livefit.jit import Floats
from livefit.options import Options
from livefit.parts import Key
from livefit.text import figure, moment, printable

Kind = Literal["drift", "outlier", "time"]


class Alarm(NamedTuple):
    """Something that a row showed about its model."""

    kind: Kind
    key: Key
    problem: str
    row: int  # its index in the batch
    time: float  # or NaN
    id: str | None = None  # in a join, where the row may be of an earlier batch

    def describe(self, row: str) -> str:
        """`row` is what its source calls the row."""
        model = "the model" if self.key is None else f"model {self.key}"
        where = row if math.isnan(self.time) else f"{row} ({moment(self.time)})"
        if self.kind == "time":
            return printable(f"{model} {self.problem}")
        return printable(f"{self.kind} in {model} at {where}: {self.problem}")


def alarms_in(
    results: Floats, z: Floats, layout: Layout, options: Options
) -> Iterator[tuple[Kind, str, int]]:
    """The kind, the problem and the index of each that these rows have raised."""
    drifts, outliers, wilds = results[out.ALARM], results[out.OUTLIER], results[out.WILD] > 0
    for i in np.flatnonzero((drifts != 0) | (outliers != 0) | wilds).tolist():
        if found := int(drifts[i]):
            yield "drift", drift_in(layout.names[abs(found) - 1], found > 0), i
        if (found := int(outliers[i])) > layout.width:
            name = layout.names[found - layout.width]
            yield "outlier", f"an earlier value of {name} dwarfs the rest: see the fit's notes", i
        elif found:
            name, value = layout.names[abs(found)], z[i, 0, abs(found)]
            problem = gross_value(name, value, options) if found > 0 else suspect_mark(name, value)
            yield "outlier", problem, i
        if wilds[i]:
            yield "time", "met a wild timestamp, and leaves its rows out", i


def drift_in(term: str | None, has_risen: bool) -> str:
    if term in (None, "Intercept"):
        return f"actual values have lately run {'above' if has_risen else 'below'} the predictions"
    return f"the coefficient of {term} has lately {'risen' if has_risen else 'fallen'}"


def gross_value(term: str, value: float, options: Options) -> str:
    fate = "It was learnt; --valid or --loss huber would keep it out"
    fate = (
        "Huber's loss discounts such rows, and they are not scored"
        if options.loss == "huber"
        else fate
    )
    return f"{term} is {figure(value)}, far from what the other rows suggest. {fate}"


def suspect_mark(term: str, value: float) -> str:
    return (
        f"{term} is {value:.10g} again and again, far from its other values. If that marks a "
        f"missing value, give --missing {term}={value:.10g}"
    )
