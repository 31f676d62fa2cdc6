"""Creating a pipeline, or checking that a worker's settings are those it was created with."""

import contextlib
import hashlib
import logging
import random
import threading

from kafka.errors import KafkaError

from livefit import archive
from livefit.engine import Engine
from livefit.errors import LivefitError
from livefit.formula.parser import parse
from livefit.parts import UNPLACED
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.kafka.cluster import EARLIEST, LATEST, Cluster
from livefit_worker.kafka.reader import Reader
from livefit_worker.pipeline import Pipeline
from livefit_worker.runtime.changelog import SHARD, damaged
from livefit_worker.runtime.names import Names
from livefit_worker.runtime.output import Output, maintenance
from livefit_worker.runtime.publisher import MODELS_PER_ROUND
from livefit_worker.runtime.restorer import stored_definition
from livefit_worker.runtime.state import Definition, Progress
from livefit_worker.runtime.trial import LABELS, ROWS, FailedTrialError, Trial
from livefit_worker.serde.decoder import SAMPLE_SIZE, Decoder
from livefit_worker.serde.registry import Registry, RegistryDownError
from livefit_worker.settings.commands import RunSettings
from livefit_worker.settings.model import ModelSettings

log = logging.getLogger(__name__)

REGISTRY_RETRY_S = 2
_ADJUSTABLE = {
    "level",
    "inference",
    "min_rows",
    "max_keys",
    "max_levels",
    "max_memory",
    "time_unit",
}
"""No stored sum depends on these, so they may change from one run to the next."""


def agree_on_definition(
    cluster: Cluster, registry: Registry, settings: RunSettings, stop: threading.Event
) -> Definition | None:
    """None when the worker was stopped while `.` waited for a message."""
    names = Names(settings.name)
    has_run = bool(cluster.group_offsets(names.group))
    while (stored := stored_definition(cluster, names)) is None:
        if has_run:
            raise damaged(f"{names.state} is empty, yet {names.group} has committed offsets")
        if (proposal := _propose(cluster, registry, settings, stop)) is None:
            return None
        try:
            _create(cluster, names, settings, proposal)
        except KafkaError:
            stop.wait(random.uniform(0, 1))  # most likely fenced by another new worker
            raise
    _refuse_changes(stored, settings)
    if has_run and _given_start(settings):
        log.info(
            "the pipeline has begun, so it carries on where it was, not from %s", settings.start
        )
    model = stored.model.model_copy(
        update=settings.model_dump(include=_adjustable(stored, settings))
    )
    return stored.model_copy(update={"model": model})


def _adjustable(stored: Definition, settings: RunSettings) -> set[str]:
    """Keys that were read as numbers keep their names when they are declared to be numbers."""
    is_narrowed = stored.model.key_format == "auto" and settings.key_format in ("long", "int")
    return _ADJUSTABLE | ({"key_format"} if is_narrowed else set())


def _propose(
    cluster: Cluster, registry: Registry, settings: RunSettings, stop: threading.Event
) -> Definition | None:
    model, starts = settings.model_only(on_kafka=True), _starts(cluster, settings.topic, settings)
    if parse(model.formula).has_dot:
        if not (fields := _first_fields(cluster, registry, model, settings, starts, stop)):
            return None
        model = model.resolved(fields)
    labels_topic = settings.labels_topic if settings.labels_topic and model.label_fields else None
    _try_out(cluster, registry, model, settings, starts)
    return Definition(
        topic=settings.topic,
        labels_topic=labels_topic,
        model=model,
        given_formula=settings.formula,
        given_start=_given_start(settings),
        starts=starts,
        label_starts=_starts(cluster, labels_topic, settings) if labels_topic else {},
        state_partitions=len(cluster.partitions(Names(settings.name).state)),
        loaded=_digest(settings),
        has_unplaced=bool(settings.load and model.order_dependence and len(starts) > 1),
    )


def _try_out(
    cluster: Cluster,
    registry: Registry,
    model: ModelSettings,
    settings: RunSettings,
    starts: dict[int, int],
) -> None:
    """On the messages that are there already, so that a mistake leaves no pipeline behind."""
    pipeline = Pipeline(model, settings, has_labels=bool(settings.labels_topic))
    if settings.load:
        pipeline.engine.time_units.adopt(archive.from_bytes(settings.load.read_bytes()).time_units)
    try:
        with contextlib.suppress(RegistryDownError):  # the worker waits for it, and tries again
            Trial(pipeline, registry, ROWS).run(cluster, settings.topic, starts)
            if topic := settings.labels_topic:
                Trial(pipeline, registry, LABELS).run(
                    cluster, topic, _starts(cluster, topic, settings)
                )
    except FailedTrialError as error:
        if not settings.accept_gap:
            raise LivefitError(f"{error}. If they are just bad, --accept-gap goes on") from None


def _create(cluster: Cluster, names: Names, settings: RunSettings, definition: Definition) -> None:
    """The definition and any loaded models commit together, and only for one worker."""
    with maintenance(cluster, names, definition.state_partitions) as output:
        if stored_definition(cluster, names) is None:
            if settings.load:
                _send_loaded(output, definition, archive.from_bytes(settings.load.read_bytes()))
            output.send_definition(definition)


def _send_loaded(output: Output, definition: Definition, saved: archive.Archive) -> None:
    saved.check_fits(definition.model, keyed=definition.model.key is not None)
    engine, partition = Engine(definition.model), UNPLACED if definition.has_unplaced else 0
    saved.load_into(engine)
    # No task owns an unplaced model, so its coefficients are published now.
    keys = engine.keys() if definition.has_unplaced else []
    for start in range(0, len(keys), MODELS_PER_ROUND):
        output.send_fits(engine.fits(keys[start : start + MODELS_PER_ROUND]))
        output.commit()
    for parts in engine.partition(0).parts():
        output.send_parts(SHARD, partition, dict(parts))
    progress = Progress(offset=definition.starts[0], rows=engine.partition(0).rows_learnt())
    progress.watermark, progress.time_units = saved.watermark, engine.time_units.settled
    output.send_progress(partition, progress)


def _starts(cluster: Cluster, topic: str, settings: RunSettings) -> dict[int, int]:
    if settings.start == "earliest" and not settings.load:
        return {}
    tps = cluster.partitions(topic)
    if isinstance(offset := settings.start, int):
        firsts, ends = (cluster.offsets(tps, at) for at in (EARLIEST, LATEST))
        for partition in (p for p in sorted(ends) if not firsts[p] <= offset <= ends[p]):
            raise LivefitError(
                f"--from {offset} is an offset, and partition {partition} of {topic} runs from "
                f"{firsts[partition]} to {ends[partition]}: write a time as 2027-01-31T09:00Z"
            )
    return cluster.resolve(tps, settings.start)


def _given_start(settings: RunSettings) -> str:
    return str(settings.start) if "start" in settings.model_fields_set else ""


def _starts_alike(stored: Definition, settings: RunSettings) -> bool:
    """`--from` is allowed on a pipeline that has begun only as part of the same command."""
    if stored.given_start is None and isinstance(settings.start, int):
        return set(stored.starts.values()) == {settings.start}
    if stored.given_start is None:
        return bool(stored.starts) == (settings.start != "earliest" or bool(stored.loaded))
    return stored.given_start == _given_start(settings)


def _first_fields(
    cluster: Cluster,
    registry: Registry,
    model: ModelSettings,
    settings: RunSettings,
    starts: dict[int, int],
    stop: threading.Event,
) -> list[str]:
    log.info("reading the first messages of %s to spell out `.`", settings.topic)
    decoder, messages = Decoder(model.fields, registry), list[bytes | None]()
    with Reader(cluster, cluster.partitions(settings.topic), starts) as reader:
        while not stop.is_set():
            fetched = [] if messages else [records.values for _, records in reader.poll()]
            messages += [m for values in fetched for m in values.take(slice(SAMPLE_SIZE)).to_list()]
            try:
                if fields := decoder.usual_fields(BinaryArray.of(messages)):
                    return fields
            except RegistryDownError as error:
                log.warning("%s: trying again", error)
                stop.wait(REGISTRY_RETRY_S)
                continue
            if messages:
                _try_out(cluster, registry, model, settings, starts)
            messages = []
            if settings.until_end and reader.caught_up:
                raise LivefitError(f"{settings.topic} has no JSON object to tell what `.` means")
    return []


def _digest(settings: RunSettings) -> str | None:
    return hashlib.sha256(settings.load.read_bytes()).hexdigest() if settings.load else None


def _refuse_changes(stored: Definition, settings: RunSettings) -> None:
    fixed = set(ModelSettings.model_fields) - _adjustable(stored, settings)
    if settings.formula == stored.given_formula:
        fixed.remove("formula")
    if "key_format" not in settings.model_fields_set:
        fixed.remove("key_format")
    changes = [stored.model.differences(settings.model_only(on_kafka=True), fixed)]
    for name in ("topic", "labels_topic"):
        if (then := getattr(stored, name)) != (now := getattr(settings, name)):
            changes.append(f"{name.replace('_', '-')} {then!r}, not {now!r}")
    if settings.load and stored.loaded != _digest(settings):
        changes.append(f"already started, and not from {settings.load}")
    elif _given_start(settings) and not _starts_alike(stored, settings):
        changes.append(f"already started, and carries on only without --from {settings.start}")
    if any(changes):
        raise LivefitError(
            f"pipeline {settings.name!r} has {'; '.join(filter(None, changes))}: choose another "
            f"--name, or start afresh with `livefit reset --brokers {settings.brokers} "
            f"--name {settings.name}`"
        )
