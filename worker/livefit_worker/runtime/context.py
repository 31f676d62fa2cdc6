"""What lasts as long as a worker does."""

import threading
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field

from kafka import TopicPartition

from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.group import GroupMember
from livefit_worker.kafka.topics import OutputTopic
from livefit_worker.runtime.health import Health
from livefit_worker.runtime.names import Names
from livefit_worker.runtime.state import Definition
from livefit_worker.serde.registry import Registry
from livefit_worker.settings.commands import RunSettings


@dataclass
class WorkerContext:
    """The settings and connections that outlast an error, when all tasks are made afresh."""

    settings: RunSettings
    cluster: Cluster
    registry: Registry
    names: Names
    outputs: dict[str, OutputTopic]
    definition: Definition
    state_id: str  # of the state topic, which a reset deletes
    ends: dict[TopicPartition, int]  # of the input, when the worker started
    group: GroupMember
    stop: threading.Event
    health: Health
    id: uuid.UUID = field(default_factory=uuid.uuid4)
    """In its transactional id: each new producer then aborts what the last one left open."""
    has_lost_its_state: threading.Event = field(default_factory=threading.Event)
    """Set by the probe, since an idle worker makes no commit at which to notice."""
    failed_commits: int = 0
    """How many poll loops in a row have failed at their first commit."""
    moved_offsets: set[tuple[TopicPartition, int, int]] = field(default_factory=set)
    """Where the state's offset and the group's differed when last compared, with the two."""

    def keep_waiting(self) -> bool:
        """Stay in the group during a long wait. False once a stop or a rebalance should end it."""
        self.group.stay()
        self.health.beat()
        return not (self.stop.is_set() or self.group.must_rejoin)

    def state_partitions(self, inputs: Iterable[int]) -> list[TopicPartition]:
        return sorted(set(map(self.outputs[self.names.state].beside, inputs)))
