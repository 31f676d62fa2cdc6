"""Noticing when a producer stops sending a field that the model reads."""

import logging
from collections import Counter
from collections.abc import Collection

import numpy as np

from livefit.reports.tables import printable
from livefit.terms.expressions import field_of
from livefit.terms.formula import Formula
from livefit_worker.decoding.decoder import Decoder
from livefit_worker.kafka.vitals import Vitals
from livefit_worker.pipeline import Outcome
from livefit_worker.spans import Spans

log = logging.getLogger(__name__)

ALARM = "missing_field"
FEATURE_ROWS, TARGET_ROWS = 20, 100
"""So many rows in a row must lack it. Rows to predict lack the target, so that only warns."""
_ALL_PARTITIONS = -1


class FieldWatch:
    """Counts the latest rows that lack each field, in each partition and in all together."""

    def __init__(self, formula: Formula, decoder: Decoder, vitals: Vitals, has_join: bool) -> None:
        targets = set(map(field_of, formula.target.inputs)) - set(formula.features)
        self._features = set(formula.fields) - targets
        self._targets = set() if has_join else targets
        self._decoder, self._vitals = decoder, vitals
        self._runs: dict[int, Counter[str]] = {}
        self._warned: set[str] = set()

    def note(self, partition: int, outcome: Outcome, messages: Spans) -> None:
        if not len(accepted := outcome.accepted) or not (outcome.lacking or self._runs):
            return
        for scope in (partition, _ALL_PARTITIONS):
            earlier, runs = self._runs.pop(scope, Counter[str]()), Counter[str]()
            for field, mask in outcome.lacking.items():
                has_it = np.flatnonzero(~mask[accepted])
                runs[field] = len(accepted) + (-1 - has_it[-1] if len(has_it) else earlier[field])
            if runs := +runs:
                self._runs[scope] = runs
        self._report(messages.take(accepted[-1:]))

    def keep_only(self, partitions: Collection[int]) -> None:
        self._runs = {p: runs for p, runs in self._runs.items() if p in partitions}
        if not self._lacked(self._features, FEATURE_ROWS):
            self._vitals.clear_alarm(ALARM)

    def _report(self, latest: Spans) -> None:
        if not (fields := self._lacked(self._features, FEATURE_ROWS)):
            self._vitals.clear_alarm(ALARM)
        elif ALARM not in self._vitals.alarms:
            causes = "; ".join(self._decoder.explain_lack(field, latest) for field in fields)
            problem = f"the latest rows are neither predicted nor learnt, as {causes}"
            self._vitals.raise_alarm(ALARM, printable(problem))
        for field in set(self._lacked(self._targets, TARGET_ROWS)) - self._warned:
            self._warned.add(field)
            cause = printable(self._decoder.explain_lack(field, latest))
            log.warning("the latest rows are only predicted, as %s", cause)

    def _lacked(self, fields: set[str], rows: int) -> list[str]:
        return sorted({f for runs in self._runs.values() for f in fields if runs[f] >= rows})
