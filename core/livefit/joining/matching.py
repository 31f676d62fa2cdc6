"""Pairing rows with labels, whichever comes first."""

import math
from dataclasses import dataclass, field

import numpy as np

from livefit.jit import Floats, Ints
from livefit.joining.waiting import Waiting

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
    """Rows and labels are named by their places."""

    pairs: list[tuple[int, int, int]] = field(default_factory=list)  # (arrival, row, label)
    refused: list[tuple[int, str]] = field(default_factory=list)  # (label, reason)
    unlabelled: list[int] = field(default_factory=list)  # rows that will wait no longer
    crowded_out: int = 0


class Matcher:
    def __init__(self, rows: Waiting, labels: Waiting, wait_s: float, cap: int) -> None:
        self.rows, self.labels, self.labelled = rows, labels, Waiting(0, 0)
        self._wait_s, self._cap, self._swept = wait_s, cap, -math.inf

    def match(self, kinds: Ints, ids: np.ndarray, places: Ints, stamps: Floats) -> Matches:
        """The stamps decide what is too late for a match, wherever the sweeps fall."""
        found, done = Matches(), self.labelled.reserve(ids, stamps)
        rows, labels, labelled = self.rows.places, self.labels.places, self.labelled.places
        row_stamps, label_stamps = self.rows.stamps.data, self.labels.stamps.data
        kept, reopened = [], []
        oldest = stamps - self._wait_s
        arrivals = zip(*(a.tolist() for a in (kinds, ids, places, oldest, done)), strict=True)
        for at, (kind, id_, place, too_old, mark) in enumerate(arrivals):
            row, label = rows.pop(id_, None), labels.get(id_)
            if label is not None and label_stamps[label] < too_old:
                found.refused.append((labels.pop(id_), UNMATCHED))
                label = None
            if row is not None and (kind != LABEL or row_stamps[row] < too_old):
                found.unlabelled.append(row)
                row = None
            if kind != LABEL and id_ in labelled:
                reopened.append(labelled.pop(id_))

            if kind == LABEL and row is not None:
                found.pairs.append((at, row, place))
            elif kind == LABEL and (label is not None or id_ in labelled):
                found.refused.append((place, DUPLICATE))
                continue
            elif kind == LABEL or (kind == ROW and label is None):
                (labels if kind == LABEL else rows)[id_] = place
                continue
            elif kind == ROW:
                found.pairs.append((at, place, labels.pop(id_)))
            elif label is not None:
                found.refused.append((labels.pop(id_), DUPLICATE))
            labelled[id_] = mark
            kept.append(at)
        self.labelled.release(np.append(np.delete(done, kept), np.array(reopened, np.int64)))
        return found

    def sweep(self, found: Matches, now: float) -> None:
        """Add what has waited too long, or is past the cap. At the end of time, all has."""
        if now >= self._swept + self._wait_s / SWEEPS_PER_WAIT or now == math.inf:
            self._swept, oldest = now, now if now == math.inf else now - self._wait_s
            found.unlabelled += self.rows.pop_before(oldest).tolist()
            found.refused += [(p, UNMATCHED) for p in self.labels.pop_before(oldest).tolist()]
        rows, labels = (_evict(table, self._cap).tolist() for table in (self.rows, self.labels))
        found.unlabelled += rows
        found.refused += [(place, CROWDED_OUT) for place in labels]
        found.crowded_out = len(rows)
        self.labelled.release(_evict(self.labelled, REMEMBERED_IDS))


def _evict(table: Waiting, cap: int) -> Ints:
    return table.pop_oldest(len(table) - cap + cap // EVICTED_SHARE if len(table) > cap else 0)
