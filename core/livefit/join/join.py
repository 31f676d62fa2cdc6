"""Predicting a row at once, and learning it when its label comes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl

from livefit.design.keys import Keys
from livefit.design.matrix import Design
from livefit.design.values import Rejects
from livefit.eventtime import Watermark, interleaved
from livefit.jit import Floats, Ints
from livefit.join import matching
from livefit.join.changelog import JoinChangelog
from livefit.join.index import hashed
from livefit.join.matching import Matcher, Matches
from livefit.join.pending import Pending
from livefit.parts import Key
from livefit.step import Part, Published, Step


class Arrivals(NamedTuple):
    """Rows or labels. One that is not among the `rejects` has an id."""

    columns: Mapping[str, Any]
    rejects: Rejects
    ids: pl.Series
    times: Floats
    dead_letter: Callable[[int], bytes]
    """What is kept of a label while it waits, and comes back if it is refused."""


@dataclass
class Settled:
    """What became of labels, and of the rows that waited for them."""

    UNPAIRED: ClassVar = matching.CROWDED_OUT, matching.DUPLICATE, matching.UNMATCHED
    """The reasons to refuse a label that is sound in itself."""

    refused: list[tuple[bytes, str]]  # labels' dead letters, with the reasons
    matched: int = 0
    unlabelled: int = 0
    crowded_out: int = 0  # of the unlabelled
    turned_away: int = 0  # rows that met their labels and then a limit; the labels are refused


Finish = Callable[[Step], tuple[Step, Settled]]
"""Turns the engine's step of new rows and pairs into that of the new rows."""


class Join:
    """Pairs one partition's rows with their labels, and has each pair learnt as it is made."""

    def __init__(self, design: Design, result_size: int, wait_s: float, cap: int) -> None:
        self._inputs, self._pending = design.inputs, Pending(design, result_size)
        self.read_labels = self._pending.read_labels
        self.rows, self.labels = self._pending.rows, self._pending.labels
        self._matcher = Matcher(self.rows, self.labels, wait_s, cap)
        self.changelog = JoinChangelog([self.rows, self.labels, self._matcher.labelled])
        self.watermark = Watermark()

    def begin(
        self,
        rows: Arrivals,
        values: Floats,
        texts: list[str],
        keys: pl.Series,
        labels: Arrivals,
    ) -> tuple[Part, Finish]:
        """What the engine must predict and learn. It must be finished before the next begins."""
        count, rejects, bad_labels = len(rows.ids), rows.rejects, labels.rejects
        targets = self.read_labels(labels.columns, len(labels.ids), bad_labels)

        order = interleaved(rows.times, labels.times)
        order = order[~np.isin(order, [*rejects, *(count + index for index in bad_labels)])]
        ids = pl.concat([rows.ids, labels.ids])[order]
        hashes = hashed(ids)
        stamps = self._stamps(times := np.append(rows.times, labels.times)[order])
        is_row = order < count
        of_rows, of_labels = order[is_row], order[~is_row] - count
        slots, kinds = np.empty_like(order), np.full_like(order, matching.LABEL)
        kinds[is_row] = self._inputs.labelled(values)[of_rows]
        new_rows = slots[is_row] = self.rows.reserve(hashes[is_row], stamps[is_row])
        self.rows.ids[new_rows] = ids.filter(is_row).to_numpy()
        distinct = Keys.of(keys[of_rows])  # so that rows share their keys' memory
        self._pending.put_rows(
            new_rows, values[:, of_rows], texts, np.array(distinct.texts, object)[distinct.codes]
        )
        new_labels = slots[~is_row] = self.labels.reserve(hashes[~is_row], stamps[~is_row])
        self.labels.numbers[new_labels] = targets[of_labels]

        found = self._matcher.match(kinds, hashes, slots, stamps)
        part, finish_pairs = self._pair(np.flatnonzero(is_row), new_rows, found, times)

        def finish(driven: Step) -> tuple[Step, Settled]:
            step, matched = finish_pairs(driven)
            rejects.update({int(of_rows[index]): reason for index, reason in step.rejects.items()})
            step.accepted, step.rejects = of_rows[step.accepted], dict(sorted(rejects.items()))

            unmatched = ~np.isin(new_labels, matched)
            letters = np.fromiter(map(labels.dead_letter, of_labels[unmatched].tolist()), object)
            self.labels.objects[new_labels[unmatched], 0] = letters
            self.labels.ids[new_labels[unmatched]] = labels.ids[of_labels[unmatched]].to_numpy()
            self.labels.release(matched)
            self.rows.release(slots[kinds == matching.LABELLED_ROW])
            settled = self._settle(found)
            settled.matched = len(matched)
            settled.refused += [(labels.dead_letter(i), why) for i, why in bad_labels.items()]
            return step, settled

        return part, finish

    def waiting_keys(self) -> set[Key]:
        return set(self.rows.objects[self.rows.in_order(), 0])

    def wait(self, seconds: float) -> Settled:
        """Move the watermark on while nothing arrives. After infinite seconds, nothing waits."""
        latest = self.watermark.tick
        if latest is None:
            latest = min(self.watermark.recent, default=0.0)
        self.watermark.tick = latest + seconds
        return self._settle(Matches())

    def _stamps(self, times: Floats) -> Floats:
        ticks = self.watermark.advance(times)
        if np.isfinite(ticks[-1:]).any():
            self.watermark.tick = float(ticks[-1])
        return np.fmax(times, ticks)

    def _pair(
        self, arrivals: Ints, rows: Ints, found: Matches, times: Floats
    ) -> tuple[Part, Callable[[Step], tuple[Step, Ints]]]:
        """The new rows, and each pair just after the arrival that made it.

        The function gives the step of the new rows, and the labels that were used.
        """
        pending = self._pending
        paired_at, paired_rows, labels = found.pairs
        events = np.argsort(np.append(arrivals, paired_at), kind="stable")
        slots, is_new = np.append(rows, paired_rows)[events], events < len(rows)
        label_of = np.append(np.full(len(rows), -1), labels)[events]

        def recall(chunk: Ints) -> tuple[Floats, Ints]:
            _, firsts, each = np.unique(slots[chunk], return_index=True, return_inverse=True)
            origins = firsts[each]  # a row comes before its pair
            return pending.results(slots[chunk]), np.where(is_new[chunk][origins], origins, -1)

        def keep(chunk: Ints, results: Floats) -> None:
            pending.put_results(slots[chunk[is_new[chunk]]], results[:, is_new[chunk]])

        def finish(step: Step) -> tuple[Step, Ints]:
            failed = {event: reason for event, reason in step.rejects.items() if not is_new[event]}
            found.refused += [(label_of[event], reason) for event, reason in failed.items()]
            found.turned_away = len(failed)
            step.alarms = [a._replace(id=self.rows.ids[slots[a.row]]) for a in step.alarms]
            used = step.accepted[~is_new[step.accepted]]
            self.rows.release(np.append(slots[used], slots[list(failed)]))

            rejects = {int(events[e]): reason for e, reason in step.rejects.items() if is_new[e]}
            pending.spoil(rows[list(rejects)].tolist())
            shown = is_new[step.accepted]
            step.accepted, step.results = events[step.accepted[shown]], step.results[:, shown]
            step.rejects = rejects
            return step, label_of[used]

        times = times[np.append(arrivals, paired_at)[events]]
        values = pending.values(slots, label_of)
        return Part(*values, published=Published(recall, keep), times=times), finish

    def _settle(self, found: Matches) -> Settled:
        self._matcher.sweep(
            found, -math.inf if self.watermark.tick is None else self.watermark.tick
        )
        refused = [(self.labels.objects[slot, 0], reason) for slot, reason in found.refused]
        self.labels.release(np.array([slot for slot, _ in found.refused], np.int64))
        self.rows.release(np.array(found.unlabelled, np.int64))
        return Settled(refused, 0, len(found.unlabelled), found.crowded_out, found.turned_away)
