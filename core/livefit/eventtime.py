"""How far event time has come, and the order of several streams, when some clocks are wrong."""

import heapq
import math

import numpy as np
from pydantic import BaseModel

from livefit.jit import Floats, Ints, kernel

AGREEING_ROWS = 8
"""A watermark moves only when this many rows in a row say so."""


class Watermark(BaseModel):
    """The time that a partition has reached, by its rows alone."""

    tick: float | None = None
    recent: list[float] = []
    earlier: list[float] = []
    """Where keys expire, the last two ticks that it has lived through."""
    peak: float | None = None
    """And the latest that several keys have borne out."""

    def advance(self, stamps: Floats, slack: float = math.inf) -> Floats:
        """The tick at each row, given the ticks that the rows claim. NaN claims nothing.

        It goes back when they agree on a tick that is more than `slack` behind.
        """
        is_timed = ~np.isnan(stamps)
        claims = np.append(self.recent, stamps[is_timed])
        ticks = _agreed(
            claims, len(self.recent), -math.inf if self.tick is None else self.tick, slack
        )
        self.recent = claims[1 - AGREEING_ROWS :].tolist()
        return np.asarray(ticks[np.cumsum(is_timed)])


@kernel
def _agreed(claims: Floats, start: int, tick: float, slack: float) -> Floats:
    """The tick as it was, and then after each claim from `start`."""
    ticks = np.full(len(claims) - start + 1, tick)
    for i in range(max(start, AGREEING_ROWS - 1), len(claims)):
        low = high = claims[i]
        for j in range(i + 1 - AGREEING_ROWS, i):
            low, high = min(low, claims[j]), max(high, claims[j])
        tick = low if low > tick else high if high < tick - slack else tick
        ticks[i - start + 1] = tick
    return ticks


def steady(times: Floats) -> Floats:
    """Times that never fall, and are otherwise as near to these as can be.

    This is isotonic regression by least absolute error, so a run of wrong times takes those of its
    neighbours, however wrong it is. An absent time is that of the row before.
    """
    if (times[1:] >= times[:-1]).all() and not np.isnan(times[:1]).any():
        return times
    is_timed = ~np.isnan(times)
    return np.asarray(np.append(-math.inf, _isotonic(times[is_timed]))[np.cumsum(is_timed)])


@kernel
def _isotonic(times: Floats) -> Floats:
    fitted, slopes = np.empty_like(times), [math.inf]  # a heap, with the largest time on top
    for i, time in enumerate(times):
        heapq.heappush(slopes, -time)
        if -slopes[0] > time:
            heapq.heapreplace(slopes, -time)
        fitted[i] = -slopes[0]
    for i in range(len(times) - 2, -1, -1):
        fitted[i] = min(fitted[i], fitted[i + 1])
    return fitted


def interleaved(*streams: Floats) -> Ints:
    """Indexes into them all, end to end. Each keeps its own order, and the first wins a tie."""
    return np.argsort(np.concatenate(list(map(steady, streams))), kind="stable")
