"""How a process is doing, for its metrics and health checks, which read it from another thread."""

import logging
import math
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from kafka import TopicPartition

from livefit.errors import gist
from livefit.text import printable
from livefit_worker.runtime.state import Progress, positions

log = logging.getLogger(__name__)

ALARMS = ("hashing", "kafka", "memory", "missing_field", "outlier", "registry", "time")
MAX_SILENCE_S = 300
"""Longer than any one wait, and than the first compile."""
MAX_STALL_S = 30
MAX_WARNINGS = 20
MAX_UNANSWERED_S = 15
"""Longer than a cluster takes to replace a dead broker."""
REPEAT_AFTER_S = 60
"""An alarm that comes and goes is logged at most this often."""

Offsets = Mapping[TopicPartition, int]


@dataclass
class Health:
    """Whether a process is at work, what it has committed, and which alarms it has raised."""

    topics: list[str] = field(default_factory=list)  # the input, and any labels
    progress: dict[int, Progress] = field(default_factory=dict)  # as committed
    models: int = 0
    memory_share: float = 0
    restarts: int = 0
    failing_since: float | None = None
    alarms: dict[str, str] = field(default_factory=dict)  # what is wrong now, by kind
    is_at_work: bool = False
    _ends: Offsets = field(default_factory=dict)
    _starts: Offsets = field(default_factory=dict)
    _logged: dict[str, tuple[float, bool]] = field(default_factory=dict)  # when; if still raised
    _warned: set[str] = field(default_factory=set)
    _last_beat: float = field(default_factory=time.monotonic)
    _last_answer: float = field(default_factory=time.monotonic)

    def raise_alarm(self, kind: str, problem: str) -> None:
        then, is_known = self._logged.get(kind, (-math.inf, False))
        if not is_known and time.monotonic() - then >= REPEAT_AFTER_S:
            log.error("%s", problem)
            self._logged[kind] = time.monotonic(), True
        self.alarms[kind] = problem

    def clear_alarm(self, kind: str) -> None:
        if self.alarms.pop(kind, None) and self._logged[kind][1]:
            log.info("the %s alarm is over", kind)
            self._logged[kind] = self._logged[kind][0], False

    def warn_once(self, message: str) -> None:
        if (kind := gist(message)) not in self._warned and len(self._warned) < MAX_WARNINGS:
            self._warned.add(kind)
            log.warning("%s", printable(message))

    def beat(self) -> None:
        self._last_beat = time.monotonic()

    def wait(self) -> None:
        """Alive, but not at work."""
        self.is_at_work = False
        self.beat()

    def note_answer(self) -> None:
        self._last_answer = time.monotonic()

    def note_ends(self, ends: Offsets, starts: Offsets | None = None) -> None:
        """`starts` stand in for the progress of partitions that have none yet."""
        self._ends, self._starts = ends, starts or {}

    @property
    def is_answered(self) -> bool:
        return time.monotonic() - self._last_answer < MAX_UNANSWERED_S

    @property
    def is_alive(self) -> bool:
        return time.monotonic() - self._last_beat < MAX_SILENCE_S

    @property
    def is_ready(self) -> bool:
        """Whether a record that came now would be handled."""
        is_moving = time.monotonic() - self._last_beat < MAX_STALL_S
        return self.is_at_work and is_moving and self.is_answered and "registry" not in self.alarms

    @property
    def lag(self) -> Counter[int]:
        """The offsets not yet committed, by partition. None are known while Kafka is silent."""
        lag, read = Counter[int](), positions(self.topics, self.progress)
        done = {**self._starts, **{tp: position.offset for tp, position in read.items()}}
        for tp, end in self._ends.items() if self.is_answered else ():
            if tp in done:
                lag[tp.partition] += max(end - done[tp], 0)
        return lag
