"""How a process is doing, for its metrics and health checks, which read it from another thread."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from livefit_worker.kafka.state import Progress

log = logging.getLogger(__name__)

ALARMS = ("hashing", "registry")
MAX_SILENCE_S = 300
"""Longer than any one wait, and than the first compile."""


@dataclass
class Vitals:
    is_ready: bool = False
    progress: dict[int, Progress] = field(default_factory=dict)  # as committed
    lag: Mapping[int, int] = field(default_factory=dict)
    models: int = 0
    restarts: int = 0
    failing_since: float | None = None
    alarms: dict[str, str] = field(default_factory=dict)  # what is wrong now, by kind
    _last_beat: float = field(default_factory=time.monotonic)

    def raise_alarm(self, kind: str, problem: str) -> None:
        if kind not in self.alarms:
            log.error("%s", problem)
        self.alarms[kind] = problem

    def beat(self) -> None:
        self._last_beat = time.monotonic()

    def wait(self) -> None:
        """Alive, but not at work."""
        self.is_ready = False
        self.beat()

    @property
    def is_alive(self) -> bool:
        return time.monotonic() - self._last_beat < MAX_SILENCE_S
