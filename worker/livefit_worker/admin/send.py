"""Producing a recording or a data file to a topic."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from livefit.design import times
from livefit.design.time_units import TimeUnits
from livefit.errors import LivefitError
from livefit.jit import Floats, Ints
from livefit_worker.columns.batch import first_pieces
from livefit_worker.columns.binary import NULL, BinaryArray
from livefit_worker.columns.records import Records
from livefit_worker.files.pacing import paced
from livefit_worker.files.recording import Recording
from livefit_worker.files.source import Source, open_source
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.partitioners import JAVA, partitions_of
from livefit_worker.kafka.producer import Sender
from livefit_worker.kafka.topics import OutputTopic, create_topic, describe_output
from livefit_worker.serde.decoder import Decoder
from livefit_worker.settings.commands import SendSettings
from livefit_worker.settings.fields import Fields

TIMEOUT_S = 60
CHECKED_ROWS = 50_000
"""A file is read this far before anything is sent, so that a mistake makes no topic."""


def send(cluster: Cluster, settings: SendSettings) -> int:
    """Returns how many messages it sent."""
    time = settings.time if (settings.speed or "").endswith("x") else None
    names = list(dict.fromkeys(filter(None, [settings.key, time])))
    fields = Fields(names, texts=names)
    with open_source(settings.file, settings, fields) as source:
        pieces = (
            _recorded(source, settings)
            if isinstance(source, Recording)
            else _made(source, fields, settings)
        )
        first = first_pieces(pieces, CHECKED_ROWS if settings.file.is_file() else 1)
        # Old timestamps would have a recording deleted at once.
        config = {"retention.ms": "-1"} if source.partitions else {}
        create_topic(cluster, settings.topic, settings.partitions or source.partitions or 1, config)
        output = describe_output(cluster, settings.topic, max_bytes=None)
        keeps_partitions = len(output.partitions) == source.partitions
        count, turns = 0, itertools.cycle(range(len(output.partitions)))
        with contextlib.closing(Sender(cluster.producer(), TIMEOUT_S)) as sender:
            for piece in paced(itertools.chain(first, pieces), settings.speed, _seconds):
                partitions = (
                    piece.offsets if keeps_partitions else _placed(piece.keys, output, next(turns))
                )
                for partition in np.unique(partitions).tolist():
                    some = piece.take(np.flatnonzero(partitions == partition))
                    stamps = some.timestamps if source.partitions else None
                    sender.send(output, partition, some.keys, some.values, stamps, some.headers)
                count += len(piece)
            sender.flush()
    return count


def _recorded(source: Recording, settings: SendSettings) -> Iterator[Records]:
    """Each record's partition stands in for its offset, which cannot be kept."""
    if settings.key and settings.key != "@key":
        raise LivefitError("a recording keeps its own keys: leave out --key")
    return (replace(records, offsets=partitions) for partitions, records in source.records())


def _made(source: Source, fields: Fields, settings: SendSettings) -> Iterator[Records]:
    """Event times stand in for the timestamps, to pace by."""
    if settings.speed and settings.speed.endswith("x") and not settings.time:
        raise LivefitError(f"--speed {settings.speed} needs the rows' times: add --time")
    decoder, units = Decoder(fields), TimeUnits(settings.time_unit)
    for values in source.messages(settings.key):
        nothing = np.zeros(len(values.starts), np.int64)
        keys = headers = BinaryArray(b"", nothing, nothing + NULL)
        stamps = nothing.astype(float)
        if fields.names:
            columns = decoder.decode(values).columns
            if problem := decoder.absent_field():
                raise LivefitError(problem)
            if settings.key:
                keys = BinaryArray.of_arrow(columns[settings.key].to_arrow())
            if settings.time and settings.time in columns:
                stamps = 1000 * times.seconds(
                    settings.time, columns[settings.time], {}, units=units
                )
        yield Records(nothing, stamps, keys, values, headers, {}, 0)


def _seconds(records: Records) -> Floats:
    return records.timestamps / 1000


def _placed(keys: BinaryArray, output: OutputTopic, turn: int) -> Ints:
    """Messages without a key go to the partition whose turn it is."""
    return np.where(keys.lengths == NULL, turn, partitions_of(keys, JAVA, len(output.partitions)))
