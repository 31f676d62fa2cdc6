"""The fields that a stored shard has, by name, and in which revisions.

To add a field, put it in `livefit.state.arrays`, raise REVISION, and list it here `since` that.
Data of earlier revisions then opens with the field as a new shard has it. Never change or remove
a line: to retire a field, give it an `until`. Revision 0 is that of formats 1 and 2.
"""

import math
from typing import NamedTuple

import numpy as np

from livefit.errors import LivefitError
from livefit.jit import Ints

REVISION = 3
UNUSED = -1
"""The position of a stored number that memory has no use for."""


class Stored(NamedTuple):
    """Fields that follow one another in the revisions from `since` to `until`."""

    names: str
    prefix: str = ""
    since: int = 0
    until: float = math.inf


def _row(prefix: str, until: float = math.inf) -> list[Stored]:
    spare = Stored("spare", prefix, until=0)
    high, low, rest = (
        Stored(n, prefix, 0, until) for n in ("high", "weight time low", "kind number")
    )
    return [high, spare, low, spare, rest]


_WEIGHTS = "learnt n mass mass2 landmark time"
_SCORES = "rows absolute squared intervals covered mean_absolute mean_squared mean m2"

ROW_FIELDS = _row("")
HEAD_FIELDS = [
    Stored("gap", until=1),
    Stored("holding wild late seen targets target_mean first end"),
    Stored(_WEIGHTS, "own."),
    Stored(_SCORES, "lifetime."),
    Stored(_SCORES, "recent."),
    Stored("rows last variance covariance", "drift."),
    Stored("high low", "drift.", until=2),
    Stored("alarms last_alarm direction", "drift."),
    Stored(_WEIGHTS, "whole."),
    Stored("countdown usual_weight sums"),
    Stored("padded_factor", until=0),
    Stored("peaked_factor", since=1, until=2),
    Stored("factor peaks", since=3),
    Stored("lags"),
    *_row("held.", until=1),
    Stored(
        "rival_is lead patience since since_row origin origin_rows rescued skew", "clock.", since=2
    ),
    Stored("against against_time summed_end", "clock.", since=2),
    Stored(_WEIGHTS, "clock.rival.", since=2),
    Stored("rival_sums", since=2),
    Stored("bias recent term row time", "drift.", since=3),
    Stored("rows evidence size centre spread width balance", "calibration.", since=3),
    Stored("slope recent low_tilt", "calibration.", since=3),
    Stored("white.total", since=3),
    Stored("count term value row", "outliers.", since=3),
    Stored("count term value rows", "mark.", since=3),
    Stored("mass landmark origin", "blocks.", since=3),
    Stored("prior_stamp cusums blocks huber", since=3),
]


def names(fields: list[Stored], revision: int) -> list[str]:
    if revision > REVISION:
        raise LivefitError("the saved models have fields that are new: upgrade livefit")
    present = (field for field in fields if field.since <= revision <= field.until)
    return [field.prefix + name for field in present for name in field.names.split()]


def positions(fields: list[Stored], revision: int, memory: dict[str, Ints], width: int) -> Ints:
    """Where each stored number stands in memory, given where each field of today does."""
    memory = memory | _retired(memory, width) if revision < REVISION else memory
    return np.concatenate([memory[name] for name in names(fields, revision) if name in memory])


def _retired(memory: dict[str, Ints], width: int) -> dict[str, Ints]:
    """Revision 0 kept the room that vector loads need: in rows, and around a factor's triangle.

    Until revision 3, every factor had its peaks, before the triangle.
    """
    retired = {n.replace("high", "spare"): np.array([UNUSED]) for n in memory if n.endswith("high")}
    if "factor" in memory:
        retired |= dict.fromkeys(["gap", "drift.high", "drift.low"], np.array([UNUSED]))
        peaks = memory.get("peaks", np.full(width, UNUSED))
        retired["peaked_factor"] = np.insert(memory["factor"], 3 * width, peaks)
        padded = (width + 3) & -4
        triangle = [i < j < width for i in range(width - 1) for j in range(i & -4, padded)]
        retired["padded_factor"] = np.full(4 * width + len(triangle), UNUSED)
        retired["padded_factor"][[True] * 4 * width + triangle] = retired["peaked_factor"]
    return retired
