"""What every learner does."""

from typing import Protocol

from livefit.jit import Floats, Ints


class Learner(Protocol):
    """Its state for each slot lives in the store, and is saved and dropped with that slot.

    Rows are those of `livefit.terms.rows`. Each has a column of `livefit.reports.predictions`.
    """

    name: str

    def predict_learn(self, z: Floats, slots: Ints, results: Floats, learn: bool) -> None:
        """Predict each row from the slot's earlier rows and then, if `learn`, learn it."""

    def score(self, z: Floats, slots: Ints, results: Floats, published: Floats) -> None:
        """Judge what was published for the rows: their `results`, unless their labels came late."""
