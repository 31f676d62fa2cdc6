"""How far event time has come, and the order of two streams, when a few timestamps may be wild."""

import functools

import numpy as np
from pydantic import BaseModel

from livefit.jit import Floats, Ints

AGREEING_ROWS = 8
"""A watermark moves only when this many rows in a row say so, so one wild row expires nothing."""


class Watermark(BaseModel):
    """The time that a partition has reached, by its rows alone."""

    tick: float | None = None
    recent: list[float] = []

    def advance(self, stamps: Floats) -> Floats:
        """The tick at each row, given the ticks that the rows claim. NaN claims nothing."""
        timed = ~np.isnan(stamps)
        claims = np.concatenate([self.recent, stamps[timed]])
        padded = np.concatenate([np.full(AGREEING_ROWS, -np.inf), claims])
        ticks = np.full(len(stamps), -np.inf if self.tick is None else self.tick)
        shifted = (padded[len(self.recent) + 1 + k :][: timed.sum()] for k in range(AGREEING_ROWS))
        agreed = functools.reduce(np.minimum, shifted)
        ticks[timed] = np.maximum(ticks[timed], agreed)
        self.recent = claims[1 - AGREEING_ROWS :].tolist()
        return np.maximum.accumulate(ticks)


def steady(times: Floats) -> Floats:
    """Times that never fall. One that is absent, or far from both neighbours, moves nothing."""
    known = np.nan_to_num(times, nan=-np.inf)
    known[1:-1] = np.minimum(known[1:-1], np.maximum(known[:-2], known[2:]))
    known[:1] = known[:3].min(initial=np.inf)
    return np.maximum.accumulate(known)


def interleaved(first: Floats, second: Floats) -> Ints:
    """Indexes into the two end to end. Each keeps its own order, and the first wins a tie."""
    return np.argsort(np.append(steady(first), steady(second)), kind="stable")
