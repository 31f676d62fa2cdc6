"""Trying a new pipeline on its first messages, so that a mistake does not reject a whole topic."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection

from livefit.errors import LivefitError, gist
from livefit.reports.tables import printable
from livefit.terms.advice import with_category_advice
from livefit.terms.values import Faults
from livefit_worker.batch import Batch
from livefit_worker.decoding.messages import RecordDecoder, without_tombstones
from livefit_worker.decoding.registry import Registry
from livefit_worker.kafka.cluster import LATEST, Cluster
from livefit_worker.kafka.job import Job
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.state import Progress
from livefit_worker.pipeline import Pipeline
from livefit_worker.records import Records

log = logging.getLogger(__name__)

TRIAL_MESSAGES = 1_000
FETCH_BYTES = 1 << 20
QUIET_S = 5
"""After this long with no more, a new pipeline's few bad messages are rejected as usual."""
ROWS, LABELS = range(2)


class FailedTrialError(LivefitError):
    pass


class Trial:
    """Reads up to TRIAL_MESSAGES of each partition outside the group, and learns none of them."""

    def __init__(self, pipeline: Pipeline, registry: Registry, side: int) -> None:
        self._pipeline, self._side = pipeline, side
        self._decoder = RecordDecoder(pipeline.fields[side], registry)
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
        ends = cluster.offsets(places, LATEST, stable=True)  # an open transaction is not waited for
        with Reader(cluster, places, starts, FETCH_BYTES, ends) as reader:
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
            faults = _unusable(
                self._pipeline, self._side, self._decoder.decode_records(first, partition)
            )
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


class Probation:
    """Tries a running pipeline, for each of its topics from which it has used nothing yet."""

    def __init__(self, job: Job, pipeline: Pipeline, progress: dict[int, Progress]) -> None:
        self._job, self._pipeline, self._progress = job, pipeline, progress
        self._unproven: set[int] = (
            set() if job.settings.accept_gap else set(range(len(pipeline.fields)))
        )

    def admits(self, batches: list[Batch | None]) -> bool:
        """Whether to handle these now. False when a stop or a rebalance has cut a trial short."""
        for side in sorted(self._unproven):
            if _has_used(self._progress.values(), side):
                self._unproven.remove(side)
            elif batch := batches[side]:
                first = batch.split(TRIAL_MESSAGES)[0]
                if len(_unusable(self._pipeline, side, first)) < len(first):
                    self._unproven.remove(side)
                elif not self._try(side):
                    return False
        return True

    def _try(self, side: int) -> bool:
        job, definition = self._job, self._job.definition

        def goes_on() -> bool:
            job.group.stay()
            job.vitals.wait()
            return not (job.stop.is_set() or job.group.must_rejoin)

        trial = Trial(self._pipeline, job.registry, side)
        starts, quiet_s = (
            (definition.starts, definition.label_starts)[side],
            QUIET_S * (not job.settings.until_end),
        )
        try:
            trial.run(job.cluster, definition.topics[side], starts, quiet_s, goes_on)
        except FailedTrialError as error:
            raise LivefitError(
                f"{error}. Before you change the formula or a model option, `livefit reset` "
                "the pipeline; or --accept-gap goes on regardless"
            ) from None
        if trial.has_passed:
            self._unproven.remove(side)
        return goes_on()


def _unusable(pipeline: Pipeline, side: int, batch: Batch) -> Faults:
    return pipeline.unusable(batch) if side == ROWS else pipeline.unusable_labels(batch)


def _has_used(progress: Collection[Progress], side: int) -> bool:
    """Or else has committed too much to be new."""
    unusable = sum(p.rejects + p.statuses.get("missing_feature", 0) for p in progress)
    if side == ROWS:
        used = sum(p.predictions - p.statuses.get("missing_feature", 0) for p in progress)
    else:
        used = sum(p.labels.matched + p.labels.waiting_labels for p in progress if p.labels)
    return used > 0 or unusable >= TRIAL_MESSAGES
