"""What every learner does."""

from typing import Protocol

from livefit.jit import Floats, Ints


class Learner(Protocol):
    """Its state for each slot lives in the store, and is saved and dropped with that slot."""

    name: str

    def predict_learn(
        self, z: Floats, slots: Ints, results: Floats, first: int, learn: bool, score: bool
    ) -> None:
        """Predict each row from the slot's earlier rows and then, if `learn`, learn it.

        The rows are those of `livefit.terms.rows`. Each has a column of `results`, from `first` on
        (`livefit.reports.predictions`). Without `score`, that is left for `score_late`.
        """

    def score_late(self, slots: Ints, actuals: Floats, published: Floats, results: Floats) -> None:
        """Score the results that were published earlier, for the rows whose actual is not NaN."""
