"""Errors that a user can act on."""

import difflib
import re
from collections.abc import Collection

MAX_CELL_SHOWN = 40


class LivefitError(ValueError):
    """A mistake in the input or the settings. The message names the cause and the fix."""


class Circumstance(str):
    """A reason to reject a record that rests on more than the records of its own partition."""


def about_cell(problem: str, cell: object, fix: str = "") -> str:
    """A reason to reject a row, which shows the cell at fault."""
    text = f"{cell:.15g}" if isinstance(cell, float) else str(cell)
    shown = text[:MAX_CELL_SHOWN] + "..." * (len(text) > MAX_CELL_SHOWN)
    return f"{problem}: {shown!r}" + f"; {fix}" * bool(fix)


def gist(reason: str) -> str:
    """A reason without its cell, by which rejects of one kind are counted together."""
    return re.split(""": ['"]""", reason, maxsplit=1)[0]


def no_such_field(name: str, available: Collection[str]) -> str:
    """Say that `name` is missing, and what was probably meant."""
    by_lower_case = {other.lower(): other for other in available}
    for nearest in difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f"no field {name!r}: did you mean {by_lower_case[nearest]!r}?"
    names = [repr(other[:40]) for other in available]
    listed = ", ".join(names[:20] + ["..."] * (len(names) > 20))
    return f"no field {name!r}: the fields are {listed or 'none'}"
