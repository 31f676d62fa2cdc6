"""Keeping the coefficients topic up to date, a few models with each commit."""

import math
import time
from collections.abc import Collection, Iterable

import numpy as np

from livefit.learning.store import Key
from livefit.models import Models
from livefit_worker.kafka.outbox import Outbox

ROUND_S = 1.0
MODELS_PER_ROUND = 500
LIVE, BEHIND, HURRY = 1.0, 0.2, math.inf
"""Paces. In a backlog a model is soon out of date, and each costs as much as 100 records."""


class Publisher:
    """Rounds take the changed models in turn. A desk's `unpublished` says that one has changed."""

    def __init__(self, models: Models, outbox: Outbox) -> None:
        self._models, self._outbox = models, outbox
        self._due: list[Key] = []
        self._dropped: set[Key] = set()
        self._gone: dict[Key, None] = {}
        self._may_have_more, self._next_slot = False, 0
        self._round_started = self._sent = time.monotonic()

    @property
    def is_done(self) -> bool:
        return not (self._due or self._gone or self._may_have_more)

    @property
    def is_due(self) -> bool:
        return bool(self._due or self._gone) or (self._may_have_more and self._round_is_over)

    @property
    def _round_is_over(self) -> bool:
        return time.monotonic() - self._round_started >= ROUND_S

    def note_learning(self) -> None:
        self._may_have_more = True

    def note_dropped(self, keys: list[Key], partitions: Collection[int]) -> None:
        """Only a worker that has dropped a shard of a model withdraws it, for news may be old."""
        self._dropped.update(keys)
        self.mark(keys, partitions)

    def mark(self, keys: Iterable[Key], partitions: Collection[int]) -> None:
        """For those of these keys that are gone, or have a shard in one of the partitions."""
        store, keys = self._models.store, list(keys)
        gone = [key for key in keys if key in self._dropped and key not in store.leaders]
        self._gone |= dict.fromkeys(gone)
        self._dropped.difference_update(gone)
        for slots in (store.slots[partition] for partition in partitions):
            self.mark_slots([slots[key] for key in keys if key in slots])

    def mark_slots(self, slots: list[int] | np.ndarray) -> None:
        self._models.store.shards.desks["unpublished"][slots] = True
        self._may_have_more |= len(slots) > 0

    def leave(self, partition: int) -> None:
        store = self._models.store
        store.shards.desks["unpublished"][store.slots_in(partition)] = False

    def send(self, pace: float) -> None:
        """The share of a round that the time since the last call has earned; or a whole one."""
        if not self._due and self._may_have_more and (pace == HURRY or self._round_is_over):
            self._start_round()
        share = 1 if pace == HURRY else pace * (time.monotonic() - self._sent) / ROUND_S
        count, leaders = math.ceil(MODELS_PER_ROUND * share), self._models.store.leaders
        keys, self._due, self._sent = self._due[:count], self._due[count:], time.monotonic()
        if gone := [key for key in self._gone if key not in leaders]:
            self._outbox.send_coefficients(gone, [None] * len(gone))
        self._gone = {}
        if keys := [key for key in keys if key in leaders]:
            fits = [fit for fit in self._models.fits(keys) if fit.n]
            documents = [fit.model_dump_json().encode() for fit in fits]
            self._outbox.send_coefficients([fit.key for fit in fits], documents)

    def _start_round(self) -> None:
        store = self._models.store
        flags = store.shards.desks["unpublished"][: len(store.keys)]
        slots = np.flatnonzero(flags)
        self._may_have_more = len(slots) > MODELS_PER_ROUND
        slots = np.roll(slots, -np.searchsorted(slots, self._next_slot))[:MODELS_PER_ROUND]
        flags[slots], self._next_slot = False, int(slots[-1]) + 1 if len(slots) else 0
        self._due = list(dict.fromkeys(store.keys[slot] for slot in slots.tolist()))
        self._round_started = time.monotonic()
