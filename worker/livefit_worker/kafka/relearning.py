"""Learning again, without publishing, the records between a snapshot and the committed offset."""

import logging
import sys
from collections.abc import Callable, Iterator

from kafka import TopicPartition

from livefit.learning.saving import Changes
from livefit.models import Models
from livefit_worker.decoding.messages import RecordDecoder, without_tombstones
from livefit_worker.decoding.registry import Registry
from livefit_worker.kafka.cluster import EARLIEST, LATEST, Cluster
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.restoring import Restorer
from livefit_worker.kafka.state import Definition
from livefit_worker.pipeline import Pipeline

log = logging.getLogger(__name__)


class Relearner:
    def __init__(
        self, cluster: Cluster, definition: Definition, models: Models, restorer: Restorer
    ) -> None:
        self._cluster, self._definition = cluster, definition
        self._models, self._restorer = models, restorer

    def obstacle(self, partition: int) -> str | None:
        """Why a partition's snapshot cannot be brought up to date, if it must and cannot."""
        progress, topic = self._restorer.progress[partition], self._definition.topic
        if (start := progress.saved_offset) is None:
            return None
        place, cluster = [TopicPartition(topic, partition)], self._cluster
        if (
            progress.topic_id == cluster.topic_id(topic)
            and cluster.offsets(place, EARLIEST)[partition] <= start
            and cluster.offsets(place, LATEST)[partition] >= progress.offset
        ):
            return None
        return (
            f"the models of partition {partition} were saved without offsets {start} to "
            f"{progress.offset - 1} of {topic}, which it no longer holds"
        )

    def give_up(self, partition: int) -> None:
        """Make do with the snapshot."""
        progress = self._restorer.progress[partition]
        progress.saved_offset, progress.rows = None, self._models.rows_learnt(partition)

    def catch_up(self, partition: int, beat: Callable[[], None] = lambda: None) -> list[Changes]:
        """Returns what the state topic lacks."""
        progress = self._restorer.progress[partition]
        if progress.saved_offset is None:
            return []
        log.info(
            "learning again offsets %d to %d of partition %d",
            progress.saved_offset,
            progress.offset - 1,
            partition,
        )
        changes = list(self._relearn(partition, progress.saved_offset, progress.offset, beat))
        for some in changes:
            self._restorer.apply(partition, some)
        self._restorer.load()
        progress.saved_offset = None
        return changes

    def _relearn(
        self, partition: int, start: int, end: int, beat: Callable[[], None]
    ) -> Iterator[Changes]:
        # Apart from other partitions and past any cap: had either mattered, a snapshot was made.
        model = self._definition.model.model_copy(update={"max_keys": sys.maxsize})
        alone = Pipeline(model)
        alone.is_quiet = True
        alone.models.design.include(self._models.design.layout.levels)
        for parts in self._models.parts(partition):
            alone.models.load(parts, partition)
        decoder = RecordDecoder(model.fields, Registry(known=self._restorer.schemas))
        place = [TopicPartition(self._definition.topic, partition)]
        with Reader(self._cluster, place, {partition: start}, ends={partition: end}) as reader:
            for _, fetched in reader.to_end():
                beat()
                if records := without_tombstones(fetched.before(end)):
                    alone.step(decoder.decode_records(records, partition), partition)
        return alone.models.take_changes(partition)
