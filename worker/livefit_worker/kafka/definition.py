"""Creating a pipeline, or checking that a worker's settings are those it was created with."""

import hashlib
import logging
import random
import threading
from datetime import UTC, datetime

from kafka.errors import KafkaError

from livefit import archive
from livefit.errors import LivefitError
from livefit.learning.store import UNPLACED
from livefit.models import Models
from livefit.terms.parser import parse
from livefit_worker.decoding.decoder import sample, usual_fields
from livefit_worker.kafka.cluster import EARLIEST, LATEST, Cluster
from livefit_worker.kafka.outbox import Outbox, maintenance
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.restoring import stored_definition
from livefit_worker.kafka.state import Definition, Progress, damaged
from livefit_worker.kafka.topics import Names
from livefit_worker.settings import MESSAGE_KEY, ModelSettings, RunSettings

log = logging.getLogger(__name__)

CREATION_ATTEMPTS = 10
_ADJUSTABLE = {"level", "min_rows", "max_keys", "max_levels"}
"""No stored sum depends on these, so they may change from one run to the next."""


def require_one_order(model: ModelSettings, partitions: int) -> None:
    if (cause := model.order_dependence) and partitions > 1 and model.key != MESSAGE_KEY:
        raise LivefitError(
            f"{cause} needs each model's rows in one order, and the topic has {partitions} "
            f"partitions: use --key {MESSAGE_KEY}, one partition"
            + (", or a span of time such as 2h" if "rows" in cause else "")
            + (", or --compare" if "learner" in cause else "")
        )


def agree_on_definition(
    cluster: Cluster, names: Names, settings: RunSettings, stop: threading.Event
) -> Definition | None:
    """None when the worker was stopped while `.` waited for a message."""
    has_run, attempts = cluster.has_offsets(names.group), 0
    while (stored := stored_definition(cluster, names)) is None:
        if has_run:
            raise damaged(f"{names.state} is empty, yet {names.group} has committed offsets")
        if (proposal := _propose(cluster, settings, stop)) is None:
            return None
        try:
            _create(cluster, names, settings, proposal)
        except KafkaError:
            if (attempts := attempts + 1) == CREATION_ATTEMPTS:
                raise
            stop.wait(random.uniform(0, attempts))  # most likely fenced by another new worker
    _refuse_changes(stored, settings)
    model = stored.model.model_copy(update=settings.model_dump(include=_ADJUSTABLE))
    return stored.model_copy(update={"model": model})


def _propose(cluster: Cluster, settings: RunSettings, stop: threading.Event) -> Definition | None:
    model, starts = settings.model_only(), _starts(cluster, settings)
    if parse(model.formula).has_dot:
        if not (fields := _first_fields(cluster, settings, starts, stop)):
            return None
        model = model.resolved(fields)
    return Definition(
        topic=settings.topic,
        model=model,
        given_formula=settings.formula,
        starts=starts,
        loaded=_digest(settings),
        has_unplaced=bool(settings.load and model.order_dependence and len(starts) > 1),
    )


def _create(cluster: Cluster, names: Names, settings: RunSettings, definition: Definition) -> None:
    """The definition and any loaded models commit together, and only for one worker."""
    with maintenance(cluster, names, settings.topic) as outbox:
        if stored_definition(cluster, names) is None:
            if settings.load:
                _send_loaded(outbox, definition, archive.from_bytes(settings.load.read_bytes()))
            outbox.send_definition(definition.model_dump_json().encode())
            outbox.commit({})


def _send_loaded(outbox: Outbox, definition: Definition, saved: archive.Archive) -> None:
    saved.check_fits(definition.model, keyed=definition.model.key is not None)
    models = Models(definition.model)
    saved.load_into(models)
    progress = Progress(offset=definition.starts[0], rows=models.rows_learnt(0), clock=saved.clock)
    outbox.send_state(UNPLACED if definition.has_unplaced else 0, dict(saved.parts), progress)


def _starts(cluster: Cluster, settings: RunSettings) -> dict[int, int]:
    if settings.start == "earliest" and not settings.load:
        return {}
    partitions = cluster.partitions(settings.topic)
    starts = cluster.offsets(partitions, EARLIEST if settings.start == "earliest" else LATEST)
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


def _digest(settings: RunSettings) -> str | None:
    return hashlib.sha256(settings.load.read_bytes()).hexdigest() if settings.load else None


def _refuse_changes(stored: Definition, settings: RunSettings) -> None:
    fixed = set(ModelSettings.model_fields) - _ADJUSTABLE
    if settings.formula == stored.given_formula:
        fixed.remove("formula")
    changes = [stored.model.differences(settings.model_only(), fixed)]
    if stored.topic != settings.topic:
        changes.append(f"topic {stored.topic!r}, not {settings.topic!r}")
    if settings.load and stored.loaded != _digest(settings):
        changes.append(f"already started, and not from {settings.load}")
    if any(changes):
        raise LivefitError(
            f"pipeline {settings.name!r} has {'; '.join(filter(None, changes))}: choose another "
            f"--name, or start afresh with `livefit reset --brokers {settings.brokers} "
            f"--name {settings.name}`"
        )
