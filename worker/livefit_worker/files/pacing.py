"""Replaying at a set speed: so many rows a second, or a multiple of event time."""

import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from livefit.jit import Floats
from livefit_worker.columns.merge import Table

TICK_S = 0.1
MAX_PAUSE_S = 5.0
"""A longer pause in the data is cut to this."""


def paced[Piece: Table](
    pieces: Iterable[Piece], speed: str | None, seconds: Callable[[Piece], Floats]
) -> Iterator[Piece]:
    if speed is None:
        yield from pieces
        return
    start, due_s, clock = None, 0.0, _EventClock()
    for piece in pieces:
        if speed.endswith("x"):
            waits = np.minimum(clock.steps(seconds(piece)) / float(speed[:-1]), MAX_PAUSE_S)
        else:
            waits = np.full(len(piece), 1 / float(speed))
        dues = due_s + waits.cumsum()
        due_s, done = float(dues[-1]), 0
        while done < len(piece):
            elapsed = 0.0 if start is None else time.monotonic() - start
            ready = int(np.searchsorted(dues, elapsed + TICK_S))
            if ready > done:
                yield piece.take(np.arange(done, done := ready))
            start = start or time.monotonic()  # after the first step, which loads the kernels
            if done < len(piece):
                time.sleep(TICK_S)


class _EventClock:
    """It moves only as far as two rows in a row agree, so that one wild time does not run it on."""

    def __init__(self) -> None:
        self._last = self._now = -np.inf

    def steps(self, seconds: Floats) -> Floats:
        claims = np.append(self._last, np.nan_to_num(seconds, nan=-np.inf))
        now = np.maximum.accumulate(np.append(self._now, np.minimum(claims[1:], claims[:-1])))
        self._last, self._now = claims[-1], now[-1]
        return np.where(np.isinf(now[:-1]), 0.0, now[1:] - np.nan_to_num(now[:-1], neginf=0))
