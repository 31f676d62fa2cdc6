"""What a pipeline is. The first worker stores it, and every later one must agree."""

import logging
import threading
import uuid
from datetime import UTC, datetime

from pydantic import BaseModel

from livefit.envelope import seal
from livefit.errors import LivefitError
from livefit.formula import parse
from livefit_worker.decoding.decoder import sample, usual_fields
from livefit_worker.kafka import state
from livefit_worker.kafka.cluster import LATEST, REQUEST_TIMEOUT_MS, Cluster
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.topics import Names
from livefit_worker.settings import ModelSettings, RunSettings

log = logging.getLogger(__name__)


class Definition(BaseModel):
    topic: str
    model: ModelSettings
    """With `.` spelt out."""
    given_formula: str
    starts: dict[int, int]
    """The first offset of each partition. Those not listed start at their earliest."""


def stored_definition(cluster: Cluster, names: Names) -> Definition | None:
    partitions = cluster.partitions(names.state)[:1]
    if not partitions:
        return None
    with Reader(cluster, partitions) as reader:
        for _, records in reader.to_end():
            for name, payload in state.entries(records):
                if name.startswith("definition/"):
                    return Definition.model_validate_json(payload)
    return None


def agree_on_definition(
    cluster: Cluster, names: Names, settings: RunSettings, stop: threading.Event
) -> Definition | None:
    """None when the worker was stopped while `.` waited for a message."""
    has_run = cluster.has_offsets(names.group)
    while (stored := stored_definition(cluster, names)) is None:
        if has_run:
            raise state.damaged(f"{names.state} is empty, yet {names.group} has committed offsets")
        if (proposal := _propose(cluster, settings, stop)) is None:
            return None
        # Workers may race. Each writes under its own key, so compaction keeps the winner.
        key, value = f"definition/{uuid.uuid4()}", seal(proposal.model_dump_json().encode())
        with cluster.producer() as producer:
            producer.send(names.state, value, key.encode(), partition=0).get(
                REQUEST_TIMEOUT_MS / 1e3
            )
    _refuse_changes(stored, settings)
    return stored


def _propose(cluster: Cluster, settings: RunSettings, stop: threading.Event) -> Definition | None:
    model, starts = settings.model_only(), _starts(cluster, settings)
    if parse(model.formula).has_dot:
        if not (fields := _first_fields(cluster, settings, starts, stop)):
            return None
        model = model.resolved(fields)
    return Definition(
        topic=settings.topic, model=model, given_formula=settings.formula, starts=starts
    )


def _starts(cluster: Cluster, settings: RunSettings) -> dict[int, int]:
    if settings.start == "earliest":
        return {}
    partitions = cluster.partitions(settings.topic)
    starts = cluster.offsets(partitions, LATEST)
    if isinstance(time := settings.start, datetime):
        time_ms = max(0, round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000))
        starts |= {p: at for p, at in cluster.offsets(partitions, time_ms).items() if at >= 0}
    return starts


def _first_fields(
    cluster: Cluster, settings: RunSettings, starts: dict[int, int], stop: threading.Event
) -> list[str]:
    log.info("reading the first messages of %s to spell out `.`", settings.topic)
    with Reader(cluster, cluster.partitions(settings.topic), starts) as reader:
        while not stop.is_set():
            messages = [m for _, records in reader.poll() for m in sample(records.values)]
            if fields := usual_fields(messages):
                return fields
            if settings.until_end and reader.caught_up:
                raise LivefitError(f"{settings.topic} has no JSON object to tell what `.` means")
    return []


def _refuse_changes(stored: Definition, settings: RunSettings) -> None:
    before = stored.model.model_dump() | {"topic": stored.topic}
    if settings.formula == stored.given_formula:
        before["formula"] = stored.given_formula
    now = settings.model_dump(include=set(before))
    changes = [
        f"{name} {before[name]!r}, not {now[name]!r}" for name in now if now[name] != before[name]
    ]
    if changes:
        raise LivefitError(
            f"pipeline {settings.name!r} has {'; '.join(changes)}: choose another --name, or start "
            f"afresh with `livefit reset --brokers {settings.brokers} --name {settings.name}`"
        )
