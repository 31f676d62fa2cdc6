"""Replaying at a set speed: so many rows a second, or a multiple of event time."""

import time
from collections.abc import Iterable, Iterator

import numpy as np

from livefit.jit import Floats
from livefit.terms import times
from livefit_worker.batch import Batch
from livefit_worker.settings import ReplaySettings

TICK_S = 0.1
MAX_PAUSE_S = 5.0
"""A longer pause in the data is cut to this."""


def paced(batches: Iterable[Batch], settings: ReplaySettings) -> Iterator[Batch]:
    speed, start, due_s = settings.speed, None, 0.0
    clock = _EventClock()
    for batch in batches:
        if speed is None:
            yield batch
            continue
        if speed.endswith("x") and settings.time:
            seconds = times.seconds(settings.time, batch.columns[settings.time], {})
            waits = np.minimum(clock.steps(seconds) / float(speed[:-1]), MAX_PAUSE_S)
        else:
            waits = np.full(batch.count, 1 / float(speed))
        dues, done = due_s + waits.cumsum(), 0
        due_s = float(dues[-1])
        while done < batch.count:
            elapsed = 0.0 if start is None else time.monotonic() - start
            ready = int(np.searchsorted(dues, elapsed + TICK_S))
            if ready > done:
                yield batch.slice(done, done := ready)
            start = start or time.monotonic()  # after the first step, which loads the kernels
            if done < batch.count:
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
