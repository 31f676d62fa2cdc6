"""What lasts as long as a worker does."""

import threading
import uuid
from dataclasses import dataclass, field

from kafka import TopicPartition

from livefit_worker.decoding.registry import Registry
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.membership import Membership
from livefit_worker.kafka.state import Definition
from livefit_worker.kafka.topics import Names, Output
from livefit_worker.kafka.vitals import Vitals
from livefit_worker.settings.commands import RunSettings


@dataclass
class Job:
    settings: RunSettings
    cluster: Cluster
    registry: Registry
    names: Names
    outputs: dict[str, Output]
    definition: Definition
    state_id: str  # of the state topic, which a reset deletes
    ends: dict[TopicPartition, int]  # of the input, when the worker started
    group: Membership
    stop: threading.Event
    vitals: Vitals
    id: uuid.UUID = field(default_factory=uuid.uuid4)
    """In its transactional id: each new producer then aborts what the last one left open."""
    has_lost_its_state: threading.Event = field(default_factory=threading.Event)
    """Set by the probe, since an idle worker makes no commit at which to notice."""
    failed_commits: int = 0
    """How many tenures in a row have failed at their first commit."""
    moved_offsets: set[tuple[TopicPartition, int, int]] = field(default_factory=set)
    """Where the state's offset and the group's differed when last compared, with the two."""
