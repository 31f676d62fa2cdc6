"""Keeping the coefficients topic up to date, a few models with each commit."""

import math
import time
from collections.abc import Iterable

from livefit.engine import Engine, Partition
from livefit.parts import Key
from livefit_worker.runtime.output import Output

ROUND_S = 1.0
MODELS_PER_ROUND = 500
LIVE, BEHIND, HURRY = 1.0, 0.2, math.inf
"""Paces. In a backlog a model is soon out of date, and each costs as much as 100 records."""


class Publisher:
    """Publishes the changed models in rounds, each in its turn."""

    def __init__(self, engine: Engine, output: Output) -> None:
        self._engine, self._output = engine, output
        self._due: list[Key] = []
        self.dropped: set[Key] = set()
        """Only a worker that has dropped a shard of a model withdraws it, for news may be old."""
        self._gone: dict[Key, None] = {}
        self._may_have_more = False
        self._round_started = self._sent = time.monotonic()
        self._cpu = time.thread_time()

    @property
    def is_done(self) -> bool:
        return not (self._due or self._gone or self._may_have_more)

    @property
    def is_due(self) -> bool:
        return bool(self._due or self._gone) or (self._may_have_more and self._round_is_over)

    @property
    def _round_is_over(self) -> bool:
        return time.monotonic() - self._round_started >= ROUND_S

    def note_changes(self, any_changed: bool = True) -> None:
        self._may_have_more |= any_changed

    def mark(self, keys: list[Key], owned: Iterable[Partition]) -> None:
        """Publish again those of these models that have a shard here, or withdraw them if gone."""
        gone = [key for key in keys if key in self.dropped and key not in self._engine]
        self._gone |= dict.fromkeys(gone)
        self.dropped.difference_update(gone)
        for partition in owned if keys else ():
            self.note_changes(partition.mark_unpublished(keys))

    def send(self, pace: float) -> None:
        """The share of a round that the time since the last call has earned; or a whole one."""
        if not self._due and self._may_have_more and (pace == HURRY or self._round_is_over):
            self._start_round()
        # By the wall clock, a worker that is short of CPU would spend ever more of it here.
        spent_s = (
            time.thread_time() - self._cpu if pace == BEHIND else time.monotonic() - self._sent
        )
        share = 1 if pace == HURRY else pace * spent_s / ROUND_S
        count, engine = math.ceil(MODELS_PER_ROUND * share), self._engine
        keys, self._due = self._due[:count], self._due[count:]
        self._sent, self._cpu = time.monotonic(), time.thread_time()
        if gone := [key for key in self._gone if key not in engine]:
            self._output.send_coefficients(gone, [None] * len(gone))
        self._gone = {}
        if keys := [key for key in keys if key in engine]:
            self._output.send_fits(engine.fits(keys))

    def _start_round(self) -> None:
        keys = self._engine.take_unpublished(MODELS_PER_ROUND)
        self._may_have_more = len(keys) == MODELS_PER_ROUND
        self._due, self._round_started = keys, time.monotonic()
