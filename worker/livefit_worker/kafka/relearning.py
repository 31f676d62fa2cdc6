"""Learning again, without publishing, the records between a snapshot and the committed offset."""

import logging
import sys
from collections.abc import Callable, Iterator

from kafka import TopicPartition

from livefit.learning.saving import Changes
from livefit.models import Models
from livefit.terms.time_units import all_unix
from livefit_worker.decoding.messages import RecordDecoder, without_tombstones
from livefit_worker.decoding.registry import Registry
from livefit_worker.kafka.cluster import EARLIEST, LATEST, Cluster
from livefit_worker.kafka.gaps import intact_until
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

    def _obstacle(self, partition: int) -> str | None:
        """Why a partition's snapshot cannot be brought up to date, if it must and cannot."""
        progress, topic = self._restorer.progress[partition], self._definition.topic
        if (start := progress.saved_offset) is None:
            return None
        place, cluster = [TopicPartition(topic, partition)], self._cluster
        if (
            progress.topic_id == cluster.topic_id(topic)
            and cluster.offsets(place, EARLIEST)[partition] <= start
            and intact_until(cluster, place[0], progress, cluster.offsets(place, LATEST)[partition])
            >= progress.offset
        ):
            return None
        return (
            f"the models of partition {partition} were saved without offsets {start} to "
            f"{progress.offset - 1} of {topic}, which it no longer holds"
        )

    def catch_up(
        self, partition: int, accept: Callable[[str], None], beat: Callable[[], None] = lambda: None
    ) -> list[Changes]:
        """Returns what the state topic lacks.

        Where the result cannot be the committed one, `accept` is told why. If it returns, the
        partition makes do with the rows that it has.
        """
        progress = self._restorer.progress[partition]
        if progress.saved_offset is None:
            return []
        if obstacle := self._obstacle(partition):
            accept(obstacle)
            progress.saved_offset, progress.rows = None, self._models.rows_learnt(partition)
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
        if (found := self._models.rows_learnt(partition)) != progress.rows:
            # Another version of livefit may have judged some of the records differently.
            accept(
                f"partition {partition} had learnt {progress.rows:,} rows, and learning its last "
                f"records again gives {found:,}"
            )
        progress.saved_offset, progress.rows = None, found
        return changes

    def _relearn(
        self, partition: int, start: int, end: int, beat: Callable[[], None]
    ) -> Iterator[Changes]:
        # Apart from other partitions and past any cap: had either mattered, a snapshot was made.
        model, progress = self._definition.model, self._restorer.progress[partition]
        key_format = progress.key_format or model.key_format
        changes: dict[str, object] = {
            "max_keys": sys.maxsize,
            "key_format": key_format,
            "time_unit": {},
        }
        alone = Pipeline(model := model.model_copy(update=changes))
        alone.is_quiet = True
        units = all_unix(model.time_fields) if progress.time_units is None else progress.time_units
        for models in (alone.models, self._models):
            models.time_units.adopt(units)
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
