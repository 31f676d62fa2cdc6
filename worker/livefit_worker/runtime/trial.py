"""Trying a new pipeline on its first messages, so that a mistake does not reject a whole topic."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection

from livefit.design.advice import with_category_advice
from livefit.design.values import Rejects
from livefit.errors import LivefitError
from livefit.text import printable
from livefit_worker.columns.batch import Batch
from livefit_worker.columns.records import Records
from livefit_worker.files.summary import Reasons
from livefit_worker.kafka.cluster import LATEST, Cluster
from livefit_worker.kafka.reader import Reader
from livefit_worker.pipeline import Pipeline
from livefit_worker.runtime.context import WorkerContext
from livefit_worker.runtime.state import Progress
from livefit_worker.runtime.tasks import TaskManager
from livefit_worker.serde.record_decoder import RecordDecoder, without_tombstones
from livefit_worker.serde.registry import Registry

log = logging.getLogger(__name__)

TRIAL_MESSAGES = 1_000
FETCH_BYTES = 1 << 20
QUIET_S = 5
"""After this long with no more, a new pipeline's few bad messages are rejected as usual."""
ROWS, LABELS = range(2)


class FailedTrialError(LivefitError):
    """None of a topic's first messages can be used."""


class Trial:
    """Reads up to TRIAL_MESSAGES of each partition outside the group, and learns none of them."""

    def __init__(self, pipeline: Pipeline, registry: Registry, side: int) -> None:
        self._pipeline, self._side = pipeline, side
        self._decoder = RecordDecoder(pipeline.fields[side], registry)
        self._read, self._reasons = Counter[int](), Reasons()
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
        tps, latest = cluster.partitions(topic), time.monotonic()
        ends = cluster.offsets(tps, LATEST, stable=True)  # an open transaction is not waited for
        with Reader(cluster, tps, starts, FETCH_BYTES, ends) as reader:
            while True:
                reader.pause_only(p for p in tps if self._read[p.partition] >= TRIAL_MESSAGES)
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
                    is_first, latest = not self._reasons.total(), time.monotonic()
                    self._judge(partition, records)
                    if self.has_passed:
                        return
                    if quiet_s and is_first and self._reasons.total():
                        reason = printable(self._commonest_reason)
                        log.warning("waiting for a first message that can be used: %s", reason)

    def _judge(self, partition: int, records: Records) -> None:
        first = without_tombstones(records).take(slice(TRIAL_MESSAGES - self._read[partition]))
        if first:
            rejects = _unusable(
                self._pipeline, self._side, self._decoder.decode_records(first, partition)
            )
            self._read[partition] += len(first)
            self.has_passed = len(rejects) < len(first)
            for reason in rejects.values():
                self._reasons.add(reason)

    @property
    def _commonest_reason(self) -> str:
        if (reason := str(self._reasons.commonest())).endswith(" is missing") and (
            absent := self._decoder.absent_field()
        ):
            return f"there is {absent}"
        return with_category_advice(reason, self._pipeline.engine.design.formula)


class Probation:
    """Tries a running pipeline, for each of its topics from which it has used nothing yet."""

    def __init__(self, context: WorkerContext, manager: TaskManager) -> None:
        self._context, self._manager, self._pipeline = context, manager, manager.pipeline
        self._unproven = set(
            range(0 if context.settings.accept_gap else len(self._pipeline.fields))
        )

    def admits(self, batches: list[Batch | None]) -> bool:
        """Whether to handle these now. False when a stop or a rebalance has cut a trial short."""
        for side in sorted(self._unproven):
            if _has_used(self._manager.remote.progress.values(), side):
                self._unproven.remove(side)
            elif batch := batches[side]:
                first = batch.split(TRIAL_MESSAGES)[0]
                if len(_unusable(self._pipeline, side, first)) < len(first):
                    self._unproven.remove(side)
                elif not self._try(side):
                    return False
        return True

    def _try(self, side: int) -> bool:
        context, definition = self._context, self._context.definition

        trial = Trial(self._pipeline, context.registry, side)
        starts = (definition.starts, definition.label_starts)[side]
        quiet_s, context.health.is_at_work = QUIET_S * (not context.settings.until_end), False
        try:
            trial.run(
                context.cluster, definition.topics[side], starts, quiet_s, context.keep_waiting
            )
        except FailedTrialError as error:
            raise LivefitError(
                f"{error}. Before you change the formula or a model option, `livefit reset` "
                "the pipeline; or --accept-gap goes on regardless"
            ) from None
        if trial.has_passed:
            self._unproven.remove(side)
        return context.keep_waiting()


def _unusable(pipeline: Pipeline, side: int, batch: Batch) -> Rejects:
    return pipeline.unusable(batch) if side == ROWS else pipeline.unusable_labels(batch)


def _has_used(progress: Collection[Progress], side: int) -> bool:
    """Or else has committed too much to be new."""
    unusable = sum(p.rejects + p.statuses.get("missing_feature", 0) for p in progress)
    if side == ROWS:
        used = sum(p.usable for p in progress)
    else:
        used = sum(p.matched + p.labels.waiting_labels for p in progress if p.labels)
    return used > 0 or unusable >= TRIAL_MESSAGES
