"""Trying a new pipeline on its first messages, so that a mistake does not reject a whole topic."""

import logging
import time
from collections import Counter
from collections.abc import Callable

from livefit.errors import LivefitError, gist
from livefit.reports.tables import printable
from livefit.terms.advice import with_category_advice
from livefit_worker.decoding.messages import RecordDecoder, without_tombstones
from livefit_worker.decoding.registry import Registry
from livefit_worker.kafka.cluster import Cluster
from livefit_worker.kafka.reading import Reader
from livefit_worker.pipeline import Pipeline
from livefit_worker.records import Records

log = logging.getLogger(__name__)

TRIAL_MESSAGES = 1_000
FETCH_BYTES = 1 << 20


class FailedTrialError(LivefitError):
    pass


class Trial:
    """Reads up to TRIAL_MESSAGES of each partition outside the group, and learns none of them."""

    def __init__(self, pipeline: Pipeline, registry: Registry) -> None:
        self._pipeline, self._decoder = pipeline, RecordDecoder(pipeline.fields, registry)
        self._read, self._reasons, self._examples = Counter[int](), Counter[str](), dict[str, str]()
        self.has_passed = False

    def run(
        self,
        cluster: Cluster,
        topic: str,
        starts: dict[int, int],
        quiet_s: float = 0,
        goes_on: Callable[[], bool] = lambda: True,
    ) -> None:
        """Return at a message that can be used, or after `quiet_s` with too few to tell."""
        places, latest = cluster.partitions(topic), time.monotonic()
        with Reader(cluster, places, starts, FETCH_BYTES) as reader:
            while True:
                reader.pause(p for p in places if self._read[p.partition] >= TRIAL_MESSAGES)
                if all(self._read[p] >= TRIAL_MESSAGES for p in reader.behind):
                    if self._read.total() >= TRIAL_MESSAGES:
                        raise FailedTrialError(
                            f"none of the first {TRIAL_MESSAGES:,} messages of {topic} can be "
                            f"used, mostly because {self._commonest_reason}"
                        )
                    if time.monotonic() - latest >= quiet_s:
                        return
                if not goes_on():
                    return
                for partition, records in reader.poll():
                    is_first, latest = not self._reasons, time.monotonic()
                    self._judge(partition, records)
                    if self.has_passed:
                        return
                    if quiet_s and is_first and self._reasons:
                        reason = printable(self._commonest_reason)
                        log.warning("waiting for a first message that can be used: %s", reason)

    def _judge(self, partition: int, records: Records) -> None:
        first = without_tombstones(records).take(slice(TRIAL_MESSAGES - self._read[partition]))
        if first:
            faults = self._pipeline.unusable(self._decoder.decode_records(first, partition))
            self._read[partition] += len(first)
            self.has_passed = len(faults) < len(first)
            for reason in faults.values():
                self._reasons[gist(reason)] += 1
                self._examples.setdefault(gist(reason), reason)

    @property
    def _commonest_reason(self) -> str:
        [(kind, _)] = self._reasons.most_common(1)
        if kind.endswith(" is missing") and (absent := self._decoder.absent_field()):
            return f"there is {absent}"
        return with_category_advice(self._examples[kind], self._pipeline.models.design.formula)
