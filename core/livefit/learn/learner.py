"""What every learner does. `livefit.options.LEARNERS` lists those that can be added."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from livefit.jit import Floats, Ints


class Learner(Protocol):
    """Predicts and learns rows. Its state for each slot is saved and dropped with that slot.

    Rows are those of `livefit.design.rows`. Each has a column of `livefit.results`.
    """

    name: str

    def predict_learn(self, z: Floats, slots: Ints, results: Floats, learn: bool) -> None:
        """Predict each row from the slot's earlier rows and then, if `learn`, learn it."""

    def statistics(self, slots: Sequence[int]) -> np.ndarray:
        """Its scores for these shards, as `livefit.state.arrays.STATISTICS`."""


class AddedLearner(Learner, Protocol):
    """A learner beside the exact one. It is made from its name, the store and its results' row."""

    def score(self, z: Floats, slots: Ints, results: Floats, published: Floats) -> None:
        """Score what was published for the rows: their `results`, unless their labels came late."""

    def coefficients(self, slot: int) -> dict[str, float] | None:
        """A shard's coefficients by column, or None once it has failed."""
