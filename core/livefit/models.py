"""Many models of one formula, in contiguous arrays."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from livefit import inference, learning
from livefit.design import Design
from livefit.documents import Fit
from livefit.errors import LivefitError
from livefit.factor import factor_size
from livefit.formula import Formula
from livefit.jit import Floats, Ints
from livefit.shards import Shards, merge_into, rederive_stale, totals
from livefit.student import quantile_series

Key = str | None


class Models:
    """A model for each key. A model is the sum of its shards, one for each partition that feeds it.

    A row is learnt into its own shard, and predicted from the whole model.
    """

    def __init__(self, formula: Formula) -> None:
        self.design = Design(formula)
        self._width = width = len(self.design.names)
        self._intercept = formula.intercept
        self._series = quantile_series(inference.LEVEL)
        self._shards = Shards(
            np.zeros((1, 2, width * (width + 1) // 2)),
            np.zeros((1, factor_size(width))),
            np.zeros(1, np.int64),
            np.zeros(1, np.int64),
        )
        self._slots: dict[int, dict[Key, int]] = defaultdict(dict)
        self._leaders: dict[Key, int] = {}
        self._keys: list[Key] = []

    def slots(self, keys: Sequence[Key], partition: int = 0) -> Ints:
        """The slots of these keys' shards, made where they are new."""
        known = self._slots[partition]
        try:
            return np.fromiter(map(known.__getitem__, keys), np.int64, len(keys))
        except KeyError:
            known |= {key: self._add(key) for key in dict.fromkeys(keys) if key not in known}
            return self.slots(keys, partition)

    def predict_learn(self, slots: Ints, rows: Floats, learn: bool = True) -> Floats:
        """Predict each row of `Design.rows`, then learn it. See `livefit.predictions`."""
        return learning.predict_learn(
            self._shards, slots, rows, self._intercept, self._series, learn
        )

    def keys(self, partition: int | None = None) -> list[Key]:
        """The keys that have learnt a row, from one partition or any, in order of arrival."""
        slots = np.arange(len(self._keys)) if partition is None else self._slots_in(partition)
        learnt = slots[self._shards.sums[slots, 0, 0] > 0]
        return self.keys_of(np.unique(self._shards.leader[learnt]))

    def keys_of(self, slots: Ints) -> list[Key]:
        return [self._keys[slot] for slot in slots.tolist()]

    def has_shard(self, key: Key, partition: int) -> bool:
        return key in self._slots[partition]

    def rows_learnt(self, partition: int) -> int:
        return int(self._shards.sums[self._slots_in(partition), 0, 0].sum())

    def fits(self, keys: Iterable[Key], with_sums: bool = False) -> list[Fit]:
        """Refit now."""
        keys = list(keys)
        sums = totals(self._shards, np.array([self._leaders[key] for key in keys], np.int64))
        fits = inference.fits(self.design, keys, sums)
        if with_sums:
            for fit, total in zip(fits, sums, strict=True):
                fit.sums = inference.named_sums(self.design, total)
        return fits

    def save(self, slots: Ints) -> dict[Key, bytes]:
        """Shards as bytes. The factor goes too, so that predictions resume bit for bit."""
        sums, factors, leader, _ = self._shards
        flat_sums = sums.reshape(len(sums), -1)
        states = np.hstack([flat_sums[slots], factors[leader[slots]]]).astype("<f8", copy=False)
        return dict(zip(self.keys_of(slots), map(np.ndarray.tobytes, states), strict=True))

    def load(self, saved: Mapping[Key, bytes], partition: int = 0) -> None:
        """Replace a partition's shards by saved ones."""
        slots = self.slots(list(saved), partition)
        sums, factors, leader, _ = self._shards
        sums_size, size = sums[0].size, sums[0].size + factors[0].size
        if any(len(state) != 8 * size for state in saved.values()):
            raise LivefitError(f"the saved data is not a model of {self.design.formula}")
        states = np.frombuffer(b"".join(saved.values()), "<f8").reshape(-1, size)
        sums.reshape(len(sums), -1)[slots] = states[:, :sums_size]
        factors[leader[slots]] = states[:, sums_size:]
        rederive_stale(self._shards, slots, self._width, self._intercept)

    def absorb(self, other: "Models") -> None:
        """Add the rows that `other` has learnt to partition 0."""
        theirs = totals(other._shards, np.array(list(other._leaders.values()), np.int64))
        slots = self.slots(list(other._leaders))
        merge_into(self._shards, slots, theirs)
        rederive_stale(self._shards, slots, self._width, self._intercept)

    def _slots_in(self, partition: int) -> Ints:
        return np.fromiter(self._slots[partition].values(), np.int64)

    def _add(self, key: Key) -> int:
        slot = len(self._keys)
        if slot == len(self._shards.sums):
            self._shards = Shards(*map(_doubled, self._shards))
        self._keys.append(key)
        leader = self._shards.leader[slot] = self._leaders.setdefault(key, slot)
        ring = self._shards.next
        ring[slot], ring[leader] = ring[leader], slot
        return slot


def _doubled(array: np.ndarray) -> np.ndarray:
    # The system hands out zeroed pages only when they are touched, so spare slots cost nothing.
    grown = np.zeros((2 * len(array), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
