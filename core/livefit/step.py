"""What one step of the engine did with a batch."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from livefit import results as out
from livefit.jit import Floats, Ints
from livefit.parts import Key

UNLEARNT = ("missing_feature", "no_target", "zero_weight", "too_old", "wild_time")
"""Why a row that has a prediction is not learnt."""

Published = Callable[[Ints, Floats], Floats]
"""Given some rows and their results, the results that were first published for those rows."""


class Alarm(NamedTuple):
    """Something that a row showed about its model."""

    key: Key
    drift: float  # the direction in which the actual values run, or 0
    wild: bool  # whether an earlier row's time turned out wild


@dataclass
class Step:
    """What became of a batch. Every row is either accepted, with one result, or a reject."""

    accepted: Ints  # indexes into the batch
    results: Floats  # see livefit.results
    rejects: dict[int, str]
    learnt: int = 0
    unlearnt: Counter[str] = field(default_factory=Counter)  # by the reasons in UNLEARNT
    alarms: list[Alarm] = field(default_factory=list)
    lacking: dict[str, np.ndarray] = field(default_factory=dict)
    """For each field that some rows have no value for, a mask of those rows."""
    is_repeatable: bool = True
    """Whether these rows and their partition's own shards decided it all."""

    def count(
        self, results: Floats, weights: Floats, slots: Ints, keys: list[Key], awaits_label: bool
    ) -> None:
        """Add what became of some rows. One that awaits its label is counted when that comes."""
        self.learnt += int(results[out.LEARNT].sum())
        if (results[out.LEARNT] == 1).all() and not (results[out.ALARM : out.SIZE] != 0).any():
            return
        has_target = ~np.isnan(results[out.ACTUAL])
        is_due = has_target | (not awaits_label)
        is_complete = results[out.STATUS] != out.MISSING_FEATURE
        masks = (
            is_due & ~is_complete,
            is_due & is_complete & ~has_target,
            is_complete & has_target & (weights == 0),
            results[out.LATE],
            results[out.WILD],
        )
        self.unlearnt += {why: int(mask.sum()) for why, mask in zip(UNLEARNT, masks, strict=True)}
        drifts, wilds = results[out.ALARM], results[out.WILD] != 0
        rows = np.flatnonzero((drifts != 0) | wilds).tolist()
        self.alarms += [Alarm(keys[slots[row]], drifts[row], wilds[row]) for row in rows]
