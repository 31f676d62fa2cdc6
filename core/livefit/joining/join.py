"""Predicting a row at once, and learning it when its label comes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from livefit import stepping
from livefit.jit import Floats, Ints
from livefit.joining import matching
from livefit.joining.halves import Halves
from livefit.joining.index import hashed
from livefit.joining.journal import Journal
from livefit.joining.matching import Matcher, Matches
from livefit.joining.order import interleaved
from livefit.learning.expiry import Clock
from livefit.models import Models
from livefit.stepping import Step
from livefit.terms.keys import Keys
from livefit.terms.values import Faults


class Arrivals(NamedTuple):
    """Rows or labels. One that is not among the `faults` has an id."""

    columns: Mapping[str, Any]
    faults: Faults
    ids: pl.Series
    times: Floats


@dataclass
class Settled:
    """What became of labels, and of the rows that waited for them."""

    refused: list[tuple[bytes, str]]  # labels' receipts, with the reasons
    matched: int = 0
    unlabelled: int = 0
    crowded_out: int = 0  # of the unlabelled
    turned_away: int = 0  # rows that met their labels and then a limit; the labels are refused


class Join:
    """Of one partition."""

    def __init__(self, models: Models, partition: int, wait_s: float, cap: int) -> None:
        self._models, self._partition, self._halves = models, partition, Halves(models)
        self.rows, self.labels = self._halves.rows, self._halves.labels
        self._matcher = Matcher(self.rows, self.labels, wait_s, cap)
        self.journal = Journal([self.rows, self.labels, self._matcher.labelled])
        self.clock = Clock()

    def step(
        self, rows: Arrivals, keys: pl.Series, labels: Arrivals, receipt: Callable[[int], bytes]
    ) -> tuple[Step, Settled]:
        """A label's `receipt` is kept while it waits, and comes back if it is refused."""
        count, faults, bad_labels = len(rows.ids), dict(rows.faults), dict(labels.faults)
        values, texts, lacking = stepping.fix_terms(
            self._models, rows.columns, faults, keys, self._partition
        )
        targets = self._halves.read_labels(labels.columns, len(labels.ids), bad_labels)

        order = interleaved(rows.times, labels.times)
        order = order[~np.isin(order, [*faults, *(count + index for index in bad_labels)])]
        ids = pl.concat([rows.ids, labels.ids])[order]
        hashes = hashed(ids)
        stamps = self._stamps(np.append(rows.times, labels.times)[order])
        is_row = order < count
        of_rows, of_labels = order[is_row], order[~is_row] - count
        places, kinds = np.empty_like(order), np.full_like(order, matching.LABEL)
        kinds[is_row] = self._models.design.inputs.labelled(values)[of_rows]
        new_rows = places[is_row] = self.rows.reserve(hashes[is_row], stamps[is_row])
        self.rows.ids[new_rows] = ids.filter(is_row).to_numpy()
        distinct = Keys.of(keys[of_rows])  # so that rows share their keys' memory
        self._halves.put_rows(
            new_rows, values[:, of_rows], texts, np.array(distinct.texts, object)[distinct.codes]
        )
        new_labels = places[~is_row] = self.labels.reserve(hashes[~is_row], stamps[~is_row])
        self.labels.numbers[new_labels] = targets[of_labels]

        found = self._matcher.match(kinds, hashes, places, stamps)
        step, matched = self._learn(np.flatnonzero(is_row), new_rows, found)
        faults |= {int(of_rows[index]): reason for index, reason in step.faults.items()}
        step = step._replace(
            accepted=of_rows[step.accepted], faults=dict(sorted(faults.items())), lacking=lacking
        )

        unmatched = ~np.isin(new_labels, matched)
        receipts = np.fromiter(map(receipt, of_labels[unmatched].tolist()), object)
        self.labels.objects[new_labels[unmatched], 0] = receipts
        self.labels.ids[new_labels[unmatched]] = labels.ids[of_labels[unmatched]].to_numpy()
        self.labels.release(matched)
        self.rows.release(places[kinds == matching.LABELLED_ROW])
        settled = self._settle(found)
        settled.matched = len(matched)
        settled.refused += [(receipt(index), reason) for index, reason in bad_labels.items()]
        return step, settled

    def wait(self, seconds: float) -> Settled:
        """Move the clock on while nothing arrives. After infinite seconds, nothing waits."""
        latest = self.clock.tick
        if latest is None:
            latest = min(self.clock.recent, default=0.0)
        self.clock.tick = latest + seconds
        return self._settle(Matches())

    def _stamps(self, times: Floats) -> Floats:
        clock = self.clock.advance(times)
        if np.isfinite(clock[-1:]).any():
            self.clock.tick = float(clock[-1])
        return np.fmax(times, clock)

    def _learn(self, arrivals: Ints, rows: Ints, found: Matches) -> tuple[Step, Ints]:
        """Predict the new rows, and learn each pair just after the arrival that made it.

        Returns the step of the new rows, and the labels that were used.
        """
        halves = self._halves
        paired_at, paired_rows, labels = found.pairs
        events = np.argsort(np.append(arrivals, paired_at), kind="stable")
        places, is_new = np.append(rows, paired_rows)[events], events < len(rows)
        label_of = np.append(np.full(len(rows), -1), labels)[events]

        def published(chunk: Ints, results: Floats) -> Floats:
            halves.put_results(places[chunk[is_new[chunk]]], results[:, is_new[chunk]])
            return halves.results(places[chunk])

        values, texts, keys = halves.values(places, label_of)
        step = stepping.learn(self._models, values, texts, {}, keys, self._partition, published)
        failed = {event: reason for event, reason in step.faults.items() if not is_new[event]}
        found.refused += [(label_of[event], reason) for event, reason in failed.items()]
        found.turned_away = len(failed)
        used = step.accepted[~is_new[step.accepted]]
        self.rows.release(np.append(places[used], places[list(failed)]))

        faults = {int(events[e]): reason for e, reason in step.faults.items() if is_new[e]}
        halves.spoil(rows[list(faults)].tolist())
        shown = is_new[step.accepted]
        accepted, results = events[step.accepted[shown]], step.results[:, shown]
        return step._replace(accepted=accepted, results=results, faults=faults), label_of[used]

    def _settle(self, found: Matches) -> Settled:
        self._matcher.sweep(found, -math.inf if self.clock.tick is None else self.clock.tick)
        refused = [(self.labels.objects[place, 0], reason) for place, reason in found.refused]
        self.labels.release(np.array([place for place, _ in found.refused], np.int64))
        self.rows.release(np.array(found.unlabelled, np.int64))
        return Settled(refused, 0, len(found.unlabelled), found.crowded_out, found.turned_away)
