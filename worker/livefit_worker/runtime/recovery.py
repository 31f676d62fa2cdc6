"""Bringing restored shards up to the committed offset, by learning the last records again."""

import logging
from collections.abc import Callable
from dataclasses import replace

from kafka import TopicPartition

from livefit.errors import LivefitError
from livefit.parts import UNPLACED
from livefit_worker.kafka.cluster import EARLIEST, LATEST, Cluster
from livefit_worker.kafka.reader import Reader
from livefit_worker.pipeline import Pipeline
from livefit_worker.runtime import changelog
from livefit_worker.runtime.gaps import intact_until
from livefit_worker.runtime.names import Names, no_such_pipeline
from livefit_worker.runtime.restorer import Restorer, stored_definition
from livefit_worker.runtime.state import Definition, Progress
from livefit_worker.serde.record_decoder import RecordDecoder, without_tombstones
from livefit_worker.serde.registry import Registry

log = logging.getLogger(__name__)


def recover(
    cluster: Cluster,
    definition: Definition,
    pipeline: Pipeline,
    restorer: Restorer,
    partition: int,
    accept: Callable[[str], None],
    beat: Callable[[], object] = lambda: None,
) -> None:
    """Check a partition that has been loaded, and learn what its snapshot lacks.

    Where the result cannot be the committed one, `accept` is told why. If it returns, the
    partition makes do with the rows that it has.
    """
    progress, shards = restorer.progress[partition], pipeline.engine.partition(partition)
    tp = TopicPartition(definition.topic, partition)
    start, end, shards.watermark = progress.saved_offset, progress.offset, progress.watermark
    if start is None:
        if not shards.has_learnt(progress.rows):
            raise changelog.damaged(
                f"partition {partition} had {progress.rows:,} rows, "
                f"and has {shards.rows_learnt():,}"
            )
    elif not _holds_from(cluster, tp, progress, start):
        accept(
            f"the models of partition {partition} were saved without offsets {start} to "
            f"{end - 1} of {tp.topic}, which it no longer holds"
        )
    else:
        log.info("learning again offsets %d to %d of partition %d", start, end - 1, partition)
        fields = pipeline.fields[0]
        fields = replace(fields, key_format=progress.key_format or fields.key_format)
        decoder, pipeline.is_quiet = RecordDecoder(fields, Registry(known=restorer.schemas)), True
        # Had another partition or a limit mattered to these records, a snapshot would have them.
        with (
            pipeline.engine.relearning(partition, progress.time_units or {}),
            Reader(cluster, [tp], {partition: start}, ends={partition: end}) as reader,
        ):
            for _, fetched in reader.to_end():
                beat()
                if records := without_tombstones(fetched.before(end)):
                    pipeline.step(decoder.decode_records(records, partition), partition)
        pipeline.is_quiet = False
        if not shards.has_learnt(progress.rows):
            # Another version of livefit may have judged some of the records differently.
            accept(
                f"partition {partition} had learnt {progress.rows:,} rows, and learning its last "
                f"records again gives {shards.rows_learnt():,}"
            )
    progress.saved_offset, progress.rows = None, shards.rows_learnt()


def _holds_from(cluster: Cluster, tp: TopicPartition, progress: Progress, start: int) -> bool:
    if progress.topic_id != cluster.topic_id(tp.topic):
        return False
    first, end = (cluster.list_offsets([tp], at)[tp] for at in (EARLIEST, LATEST))
    return first <= start and intact_until(cluster, tp, progress, end) >= progress.offset


class Committed:
    """All of a pipeline's models as last committed, outside any worker."""

    def __init__(self, cluster: Cluster, names: Names, strict: bool = False) -> None:
        """Unless `strict`, a snapshot that cannot be brought up to date is taken as it is."""
        if (definition := stored_definition(cluster, names)) is None:
            raise no_such_pipeline(cluster, names)
        self.engine = (pipeline := Pipeline(definition.model)).engine
        self.restorer = restorer = Restorer(self.engine)
        with Reader(cluster, cluster.partitions(names.state)) as reader:
            for _, records in reader.to_end():
                restorer.read(records)
        restorer.load()
        self.progress = {p: done for p, done in restorer.progress.items() if p != UNPLACED}

        def make_do(problem: str) -> None:
            if strict:
                raise LivefitError(f"{problem}: first run a worker with --accept-gap")
            log.warning("%s", problem)

        for partition in self.progress:
            recover(cluster, definition, pipeline, restorer, partition, make_do)
