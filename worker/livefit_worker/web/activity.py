"""What has lately passed through a pipeline, in bounded memory."""

import time
from collections import Counter, deque

import polars as pl

from livefit.errors import gist
from livefit.parts import Key
from livefit_worker.web.payloads import Reason

MAX_PREDICTIONS = 100_000
PREDICTIONS_SHOWN = 120
MAX_REJECTS = 1_000
EXAMPLE_CHARACTERS = 200
RATE_WINDOW_S = 3.0

PREDICTION_SCHEMA = pl.Schema(
    {"key": pl.String} | dict.fromkeys(("prediction", "lower", "upper", "actual"), pl.Float64)
)


class Activity:
    """The latest predictions, rejects and counts that the dashboard has seen."""

    def __init__(self) -> None:
        self.learnt = self.rejected = 0
        self.lag: int | None = None
        self._predictions = PREDICTION_SCHEMA.to_frame()
        self._rejects: deque[tuple[str, str]] = deque(maxlen=MAX_REJECTS)
        self._counts: deque[tuple[float, int]] = deque(maxlen=1_000)  # of records, as they rose

    def note_totals(self, records: int, learnt: int, rejected: int) -> None:
        self.learnt, self.rejected = learnt, rejected
        if records and (not self._counts or records != self._counts[-1][1]):
            self._counts.append((time.monotonic(), records))

    def note_predictions(self, predictions: pl.DataFrame) -> None:
        latest = predictions.tail(MAX_PREDICTIONS)[PREDICTION_SCHEMA.names()]
        self._predictions = self._predictions.vstack(latest).tail(MAX_PREDICTIONS)
        if self._predictions.n_chunks() > 100:
            self._predictions = self._predictions.rechunk()

    def note_reject(self, reason: str, original: str) -> None:
        self._rejects.append((reason, original[:EXAMPLE_CHARACTERS]))

    def predictions_of(self, key: Key) -> dict[str, list[float | None]]:
        rows = self._predictions.filter(self._predictions["key"].eq_missing(key))
        return rows.tail(PREDICTIONS_SHOWN).drop("key").to_dict(as_series=False)

    def reasons(self) -> list[Reason]:
        latest = {gist(reason): (reason, example) for reason, example in self._rejects}
        counts = Counter(gist(reason) for reason, _ in self._rejects).most_common(10)
        return [
            Reason(reason=latest[kind][0], count=n, example=latest[kind][1]) for kind, n in counts
        ]

    @property
    def idle_s(self) -> float | None:
        return time.monotonic() - self._counts[-1][0] if self._counts else None

    @property
    def rows_per_s(self) -> float:
        now = time.monotonic()
        recent = [sample for sample in self._counts if now - sample[0] <= RATE_WINDOW_S]
        if len(recent) < 2:
            return 0.0
        return (recent[-1][1] - recent[0][1]) / (recent[-1][0] - recent[0][0])
