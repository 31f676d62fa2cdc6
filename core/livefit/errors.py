"""Errors that a user can act on."""

import difflib
from collections.abc import Collection


class LivefitError(ValueError):
    """A mistake in the input or the settings. The message names the cause and the fix."""


class Circumstance(str):
    """A reason to reject a record that rests on more than the records of its own partition."""


def no_such_field(name: str, available: Collection[str]) -> str:
    """Say that `name` is missing, and what was probably meant."""
    by_lower_case = {other.lower(): other for other in available}
    for nearest in difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f"no field {name!r}: did you mean {by_lower_case[nearest]!r}?"
    names = [repr(other[:40]) for other in available]
    listed = ", ".join(names[:20] + ["..."] * (len(names) > 20))
    return f"no field {name!r}: the fields are {listed or 'none'}"
