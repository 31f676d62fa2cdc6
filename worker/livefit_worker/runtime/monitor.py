"""Raising alarms about what the input shows, such as a lost field or a gross value."""

import logging
import math
import time
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from livefit.engine import Engine
from livefit.formula.expressions import field_of
from livefit.memory import MemoryShortage
from livefit.text import printable
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.pipeline import Outcome
from livefit_worker.runtime import placement
from livefit_worker.runtime.health import Health
from livefit_worker.runtime.piece import Piece
from livefit_worker.runtime.state import Progress
from livefit_worker.serde.record_decoder import RecordDecoder

log = logging.getLogger(__name__)

ALARM = "missing_field"
FEATURE_ROWS, TARGET_ROWS = 20, 100
"""So many rows in a row must lack it. Rows to predict lack the target, so that only warns."""
MEMORY_ALARM_S = 60
"""The memory alarm lasts so long after the last reject."""
OUTLIER_ALARM_S = 300
"""Long enough for an alert to fire on one row."""
TIME_ROWS, MOST_UNTIMELY = 250, 2
"""The time alarm: more than so many are left out for their time, in two such runs of rows."""
_ALL_PARTITIONS = -1


class Monitor:
    """Watches the outcomes of a worker's tasks, and tells its health of what is wrong."""

    def __init__(self, health: Health, engine: Engine, decoders: list[RecordDecoder]) -> None:
        formula, self._engine, self._short_at = engine.design.formula, engine, -math.inf
        targets = set(map(field_of, formula.target.inputs)) - set(formula.features)
        self._features = set(formula.fields) - targets
        self._targets = set() if len(decoders) > 1 else targets
        self._decoders, self._health, self._outlier_at = decoders, health, -math.inf
        self._runs: dict[int, Counter[str]] = {}
        """How many of the latest rows lack each field, in each partition and in all together."""
        self._warned, self._untimely = set[str](), np.zeros(2 * TIME_ROWS, bool)

    def observe(self, piece: Piece, outcome: Outcome, has_learnt: bool) -> None:
        reasons = (*outcome.rejects.values(), *(why for _, why in outcome.settled.refused))
        if shortage := next((why for why in reasons if isinstance(why, MemoryShortage)), None):
            self._health.raise_alarm("memory", f"rows are being rejected, because {shortage}")
            self._short_at = time.monotonic()
        for alarm in outcome.alarms:
            if alarm.kind == "outlier":
                self._health.raise_alarm(
                    "outlier", "a model has met a gross value: the log names its row"
                )
                self._outlier_at = time.monotonic()
        if self._engine.options.forgets_by_time:
            self._watch_times(outcome)
        if records := piece.rows.kept:
            self._count_lacking(piece.partition, outcome, records.values)
        if not has_learnt:
            for problem in filter(None, (d.absent_field() for d in self._decoders)):
                self._health.warn_once(problem)

    def report(self) -> None:
        health, engine = self._health, self._engine
        health.models, health.memory_share = len(engine), engine.memory_share
        health.is_at_work = True
        health.beat()
        if time.monotonic() - self._short_at > MEMORY_ALARM_S:
            health.clear_alarm("memory")
        if time.monotonic() - self._outlier_at > OUTLIER_ALARM_S:
            health.clear_alarm("outlier")

    def check_partitioners(self, progress: Iterable[Progress]) -> None:
        if problem := placement.mismatch(done.labels for done in progress if done.labels):
            self._health.raise_alarm("hashing", problem)
        else:
            self._health.clear_alarm("hashing")

    def _watch_times(self, outcome: Outcome) -> None:
        """Late labels have no predictions to say which they were, so a step's count is spread."""
        left_out = max(outcome.unlearnt["too_old"] + outcome.unlearnt["wild_time"], 0)
        count = max(outcome.learnt, 0) + left_out
        shares = (
            np.arange(max(count - len(self._untimely), 0), count + 1) * left_out // max(count, 1)
        )
        self._untimely = np.append(self._untimely, np.diff(shares) > 0)[-2 * TIME_ROWS :]
        if (self._untimely.reshape(2, -1).sum(axis=1) > MOST_UNTIMELY).all():
            problem = (
                f"{self._untimely.mean():.0%} of the latest rows are too old or have wild times"
            )
            self._health.raise_alarm("time", f"{problem}, and are not learnt")
        elif not self._untimely.any():
            self._health.clear_alarm("time")

    def _count_lacking(self, partition: int, outcome: Outcome, messages: BinaryArray) -> None:
        if not len(accepted := outcome.accepted) or not (outcome.lacking or self._runs):
            return
        for scope in (partition, _ALL_PARTITIONS):
            earlier, runs = self._runs.pop(scope, Counter[str]()), Counter[str]()
            for field, mask in outcome.lacking.items():
                has_it = np.flatnonzero(~mask[accepted])
                runs[field] = len(accepted) + (-1 - has_it[-1] if len(has_it) else earlier[field])
            if runs := +runs:
                self._runs[scope] = runs
        self._report_lacking(messages.take(accepted[-1:]))

    def keep_only(self, partitions: Collection[int]) -> None:
        self._runs = {p: runs for p, runs in self._runs.items() if p in partitions}
        if not self._lacked(self._features, FEATURE_ROWS):
            self._health.clear_alarm(ALARM)

    def _report_lacking(self, latest: BinaryArray) -> None:
        if not (fields := self._lacked(self._features, FEATURE_ROWS)):
            self._health.clear_alarm(ALARM)
        elif ALARM not in self._health.alarms:
            causes = "; ".join(self._decoders[0].explain_lack(field, latest) for field in fields)
            problem = f"the latest rows are neither predicted nor learnt, as {causes}"
            self._health.raise_alarm(ALARM, printable(problem))
        for field in set(self._lacked(self._targets, TARGET_ROWS)) - self._warned:
            self._warned.add(field)
            cause = printable(self._decoders[0].explain_lack(field, latest))
            log.warning("the latest rows are only predicted, as %s", cause)

    def _lacked(self, fields: set[str], rows: int) -> list[str]:
        return sorted({f for runs in self._runs.values() for f in fields if runs[f] >= rows})
