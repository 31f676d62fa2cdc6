"""Replaying at a set speed: so many rows a second, or a multiple of event time."""

import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from livefit.eventtime import steady
from livefit.jit import Floats
from livefit_worker.columns.merge import Piece

TICK_S = 0.1
MAX_PAUSE_S = 5.0
"""A longer pause in the data is cut to this."""


def paced(
    pieces: Iterable[Piece], speed: str | None, seconds: Callable[[Piece], Floats]
) -> Iterator[Piece]:
    if speed is None:
        yield from pieces
        return
    start, due_s, latest = None, 0.0, np.nan
    for piece in pieces:
        if speed.endswith("x"):
            times = steady(np.append(latest, seconds(piece)))
            steps = np.diff(np.where(np.isinf(times), np.nan, times))
            waits = np.minimum(np.nan_to_num(steps) / float(speed[:-1]), MAX_PAUSE_S)
            latest = times[-1]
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
