"""Pairing rows with labels, whichever comes first."""

import math
from dataclasses import dataclass, field

import numpy as np

from livefit.jit import Floats, Ints, lean_kernel
from livefit.join.buffer import JoinBuffer
from livefit.join.index import NOWHERE, Index, add, drop, find

ROW, LABELLED_ROW, LABEL = range(3)
"""The kinds of arrival."""
REMEMBERED_IDS = 100_000
"""A second label for an older id is not known as a duplicate, and is rejected as unmatched."""
SWEEPS_PER_WAIT = 16
EVICTED_SHARE = 100
"""Past the cap, one in this many go at once, since finding the oldest is slow."""

DUPLICATE = "a duplicate label: its id has one already"
UNMATCHED = "an unmatched label: no row with its id came within --label-wait of it"
CROWDED_OUT = "an unmatched label: it was the oldest of too many that wait, raise --max-pending"


@dataclass
class Matches:
    """What a batch of arrivals has settled. Rows and labels are named by their slots."""

    pairs: Ints = field(default_factory=lambda: np.empty((3, 0), np.int64))  # arrival, row, label
    refused: list[tuple[int, str]] = field(default_factory=list)  # (label, reason)
    unlabelled: list[int] = field(default_factory=list)  # rows that will wait no longer
    crowded_out: int = 0
    turned_away: int = 0


class Matcher:
    """Decides which rows and labels pair up, and which have waited too long."""

    def __init__(self, rows: JoinBuffer, labels: JoinBuffer, wait_s: float, cap: int) -> None:
        self.rows, self.labels, self.labelled = rows, labels, JoinBuffer(0, 0)
        self._wait_s, self._cap, self._swept = wait_s, cap, -math.inf

    def match(self, kinds: Ints, hashes: Ints, slots: Ints, stamps: Floats) -> Matches:
        """The stamps decide what is too late for a match, wherever the sweeps fall."""
        marks, fates = self.labelled.reserve(hashes, stamps), np.full((5, len(kinds)), NOWHERE)
        indexes = self.rows.index, self.labels.index, self.labelled.index
        waited = self.rows.stamps, self.labels.stamps, stamps - self._wait_s
        _match(kinds, slots, marks, indexes, waited, fates)
        rows, labels, too_late, unlabelled, unmarked = fates
        is_marked = (rows != NOWHERE) | (kinds == LABELLED_ROW)
        self.labelled.ids[marks[is_marked]] = self.rows.ids[
            np.where(rows == NOWHERE, slots, rows)[is_marked]
        ]
        self.labelled.release(np.append(marks[~is_marked], unmarked[unmarked != NOWHERE]))

        paired = np.flatnonzero(rows != NOWHERE)
        refused = [(p, DUPLICATE) for p in labels[(labels != NOWHERE) & (rows == NOWHERE)].tolist()]
        refused += [(slot, UNMATCHED) for slot in too_late[too_late != NOWHERE].tolist()]
        pairs = np.array([paired, rows[paired], labels[paired]])
        return Matches(pairs, refused, unlabelled[unlabelled != NOWHERE].tolist())

    def sweep(self, found: Matches, now: float) -> None:
        """Add what has waited too long, or is past the cap. At the end of time, all has."""
        if now >= self._swept + self._wait_s / SWEEPS_PER_WAIT or now == math.inf:
            self._swept, oldest = now, now if now == math.inf else now - self._wait_s
            found.unlabelled += self.rows.pop_before(oldest).tolist()
            found.refused += [(p, UNMATCHED) for p in self.labels.pop_before(oldest).tolist()]
        rows, labels = (_evict(table, self._cap).tolist() for table in (self.rows, self.labels))
        found.unlabelled += rows
        found.refused += [(slot, CROWDED_OUT) for slot in labels]
        found.crowded_out = len(rows)
        self.labelled.release(_evict(self.labelled, REMEMBERED_IDS))


def _evict(table: JoinBuffer, cap: int) -> Ints:
    return table.pop_oldest(len(table) - cap + cap // EVICTED_SHARE if len(table) > cap else 0)


@lean_kernel
def _match(
    kinds: Ints,
    slots: Ints,
    marks: Ints,
    indexes: tuple[Index, Index, Index],
    waited: tuple[Floats, Floats, Floats],
    fates: Ints,
) -> None:
    """An id that has had its label gets its arrival's mark among the labelled.

    For each arrival, `fates` gets the row and the label that pair up, or a label alone that is a
    duplicate; then a label, a row and a mark that are dropped.
    """
    (rows, labels, labelled), (row_stamps, label_stamps, too_old) = indexes, waited
    for at in range(len(kinds)):
        kind, slot = kinds[at], slots[at]
        first, second = labelled.hashes[marks[at], 0], labelled.hashes[marks[at], 1]
        row, label = find(rows, first, second), find(labels, first, second)
        if label != NOWHERE and label_stamps[label] < too_old[at]:
            drop(labels, label)
            fates[2, at], label = label, NOWHERE
        if row != NOWHERE:
            drop(rows, row)
            if kind != LABEL or row_stamps[row] < too_old[at]:
                fates[3, at], row = row, NOWHERE
        mark = find(labelled, first, second) if row == NOWHERE else NOWHERE
        if mark != NOWHERE and kind != LABEL:  # its id is used again
            drop(labelled, mark)
            fates[4, at] = mark

        if kind == LABEL and row != NOWHERE:
            fates[0, at], fates[1, at] = row, slot
            add(labelled, marks[at])
        elif kind == LABEL and (label != NOWHERE or mark != NOWHERE):
            fates[1, at] = slot
        elif kind == LABEL:
            add(labels, slot)
        elif kind == ROW and label == NOWHERE:
            add(rows, slot)
        else:
            fates[0, at], fates[1, at] = slot if kind == ROW else NOWHERE, label
            add(labelled, marks[at])
            if label != NOWHERE:
                drop(labels, label)
