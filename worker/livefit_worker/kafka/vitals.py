"""How a process is doing, for its metrics and health checks, which read it from another thread."""

import logging
import math
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from kafka import TopicPartition

from livefit_worker.kafka.state import Progress

log = logging.getLogger(__name__)

ALARMS = ("hashing", "kafka", "missing_field", "registry")
MAX_SILENCE_S = 300
"""Longer than any one wait, and than the first compile."""
MAX_STALL_S = 30
MAX_UNANSWERED_S = 15
"""Longer than a cluster takes to replace a dead broker."""
REPEAT_AFTER_S = 60
"""An alarm that comes and goes is logged at most this often."""

Offsets = Mapping[TopicPartition, int]


@dataclass
class Vitals:
    topics: list[str] = field(default_factory=list)  # the input, and any labels
    progress: dict[int, Progress] = field(default_factory=dict)  # as committed
    models: int = 0
    restarts: int = 0
    failing_since: float | None = None
    alarms: dict[str, str] = field(default_factory=dict)  # what is wrong now, by kind
    is_at_work: bool = False
    _ends: Offsets = field(default_factory=dict)
    _starts: Offsets = field(default_factory=dict)
    _logged: dict[str, tuple[float, bool]] = field(
        default_factory=dict
    )  # when, and if still raised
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
        lag, done = Counter[int](), dict(self._starts)
        for partition, progress in self.progress.items():
            for topic, position in zip(self.topics, progress.positions, strict=False):
                done[TopicPartition(topic, partition)] = position.offset
        for place, end in self._ends.items() if self.is_answered else ():
            if place in done:
                lag[place.partition] += max(end - done[place], 0)
        return lag
