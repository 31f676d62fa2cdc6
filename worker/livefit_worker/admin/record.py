"""Reading a range of a topic into a recording."""

import itertools
import logging
import sys
import threading
from collections.abc import Iterator

import numpy as np
import pyarrow
from kafka import TopicPartition

from livefit.errors import LivefitError
from livefit.eventtime import steady
from livefit_worker.columns.merge import Merge
from livefit_worker.columns.records import Records
from livefit_worker.files.recording import About, as_table, recorder
from livefit_worker.kafka.cluster import LATEST, Cluster
from livefit_worker.kafka.reader import Reader
from livefit_worker.kafka.topics import input_partitions
from livefit_worker.serde.framing import UNFRAMED, unframe
from livefit_worker.serde.registry import Registry
from livefit_worker.settings.commands import RecordSettings

log = logging.getLogger(__name__)


def record(cluster: Cluster, settings: RecordSettings, stop: threading.Event) -> int:
    """Returns how many records it saved."""
    tps = input_partitions(cluster, settings.topic)
    registry, partitions, count = Registry(settings), len(tps), 0
    if not (tps := [p for p in tps if settings.partition in (None, p.partition)]):
        raise LivefitError(f"{settings.topic} has partitions 0 to {partitions - 1} only")
    if isinstance(start := settings.start, int) and start > max(
        cluster.offsets(tps, LATEST).values()
    ):
        raise LivefitError(
            f"--from {start} is an offset past the end of {settings.topic}: "
            "write a time as 2027-01-31T09:00Z"
        )

    def about() -> About:
        return About(topic=settings.topic, partitions=partitions, schemas=registry.known)

    with recorder(settings.out, about) as write:
        for found in _in_time_order(cluster, tps, settings, stop):
            for records in found.values():
                _look_over(records, registry)
            times = np.concatenate([steady(records.timestamps / 1) for records in found.values()])
            order = np.argsort(times, kind="stable")[: (settings.count or sys.maxsize) - count]
            write(pyarrow.concat_tables(itertools.starmap(as_table, found.items())).take(order))
            if (count := count + len(order)) == settings.count:
                break
    return count


def _in_time_order(
    cluster: Cluster, tps: list[TopicPartition], settings: RecordSettings, stop: threading.Event
) -> Iterator[dict[int, Records]]:
    starts = cluster.resolve(tps, settings.start)
    ends = present = cluster.offsets(tps, LATEST, stable=True)
    if settings.to is not None:
        ends = {p: min(at, present[p]) for p, at in cluster.resolve(tps, settings.to).items()}
    elif settings.start == "latest":
        ends = dict.fromkeys(present, sys.maxsize)
    merge = Merge[int, Records]()
    with Reader(cluster, tps, starts, ends=present) as reader:
        positions = reader.positions
        while not stop.is_set() and any(positions[p] < end for p, end in ends.items()):
            for partition, fetched in reader.poll():
                if records := fetched.before(ends[partition]):
                    merge.add(partition, records, records.timestamps / 1)
            while found := merge.take([p for p in ends if positions[p] < min(ends[p], present[p])]):
                yield found
            reader.pause_only(
                tp for tp in tps if merge.is_ahead(p := tp.partition) or positions[p] >= ends[p]
            )
    while found := merge.take([]):
        yield found


def _look_over(records: Records, registry: Registry) -> None:
    for reason in records.unreadable.values():
        log.warning("%s: it is saved as one record", reason)
    for column in (records.keys, records.values) if registry.url else ():
        for id_ in set(np.unique(unframe(column)[1]).tolist()) - {UNFRAMED}:
            registry.describe(id_)
