"""What counts as a number. Every reader ends here for anything that is not plainly one."""

import math
from typing import Any

import numpy as np
import polars as pl

from livefit.errors import LivefitError
from livefit.jit import Floats

MISSING_MARKS = ("", "na", "n/a", "#n/a", "nan", "null", "none")

Faults = dict[int, str]
"""Why rows cannot be used, by their index in a batch."""


def number(field: str, value: Any) -> float:
    """`value` as a float; NaN when it is missing. Booleans count as 0 and 1."""
    if isinstance(value, str):
        word = value.strip().lower()
        if word in MISSING_MARKS:
            return math.nan
        if word in ("false", "true"):
            return float(word == "true")
    elif value is None:
        return math.nan
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except ValueError:
        raise LivefitError(f"{field} is text, not a number") from None
    except TypeError:
        raise LivefitError(f"{field} is a {type(value).__name__}, not a number") from None


def numbers(field: str, column: Any, faults: Faults) -> Floats:
    """A polars, pandas, numpy or plain column as floats. Bad cells become NaN, and faults."""
    if isinstance(column, pl.Series) and column.dtype == pl.String:
        parsed = column.cast(pl.Float64, strict=False)
        unparsed = (parsed.is_null() & column.is_not_null()).arg_true()
        values = parsed.to_numpy(writable=True)
        cells = zip(unparsed.to_list(), column.gather(unparsed).to_list(), strict=True)
    elif getattr(column, "dtype", None) is not None and np.asarray(column).dtype.kind in "fiub":
        return np.asarray(column, dtype=float)
    else:
        values = np.empty(len(column))
        cells = zip(range(len(column)), column, strict=True)
    for index, cell in cells:
        try:
            values[index] = number(field, cell)
        except LivefitError as error:
            values[index] = math.nan
            faults.setdefault(index, str(error))
    return values
