"""How a process is doing, for its metrics and health checks, which read it from another thread."""

import time
from dataclasses import dataclass, field

from livefit_worker.kafka.state import Progress

MAX_SILENCE_S = 300
"""Longer than any one wait, and than the first compile."""


@dataclass
class Vitals:
    is_ready: bool = False
    progress: dict[int, Progress] = field(default_factory=dict)  # as committed
    lag: dict[int, int] = field(default_factory=dict)
    models: int = 0
    restarts: int = 0
    _last_beat: float = field(default_factory=time.monotonic)

    def beat(self) -> None:
        self._last_beat = time.monotonic()

    def wait(self) -> None:
        """Alive, but not at work."""
        self.is_ready = False
        self.beat()

    @property
    def is_alive(self) -> bool:
        return time.monotonic() - self._last_beat < MAX_SILENCE_S
