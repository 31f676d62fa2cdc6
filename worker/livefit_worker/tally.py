"""What became of the records of one run."""

import math
from collections import Counter, defaultdict

from livefit.tables import figure, printable
from livefit_worker.pipeline import Outcome

EXAMPLES_PER_REASON = 5


class Tally:
    def __init__(self) -> None:
        self.read = self.learnt = self.incomplete = 0
        self.rejected: Counter[str] = Counter()
        self._examples: dict[str, list[int]] = defaultdict(list)
        self._scored = 0
        self._absolute_error = self._squared_error = 0.0

    def add(self, outcome: Outcome) -> None:
        for index, reason in outcome.faults.items():
            self.rejected[reason] += 1
            if self.rejected[reason] <= EXAMPLES_PER_REASON:
                self._examples[reason].append(self.read + index + 1)
        self.read += len(outcome.accepted) + len(outcome.faults)
        self.learnt += len(outcome.learnt)
        predictions = outcome.predictions
        self.incomplete += predictions["status"].eq("missing_feature").arg_true().len()
        errors = predictions["actual"] - predictions["prediction"]
        errors = errors.filter(predictions["status"] == "ok").drop_nulls()
        self._scored += len(errors)
        self._absolute_error += float(errors.abs().sum())
        self._squared_error += float((errors * errors).sum())

    @property
    def unlabelled(self) -> int:
        return self.read - self.learnt - self.incomplete - self.rejected.total()

    def counts(self) -> str:
        others = {
            "without a target": self.unlabelled,
            "missing a feature": self.incomplete,
            "rejected": self.rejected.total(),
        }
        parts = [f"{count:,} {fate}" for fate, count in others.items() if count]
        return ", ".join([f"{self.read:,} rows: {self.learnt:,} learnt", *parts])

    def prediction_error(self) -> str:
        if not self._scored:
            return "Prediction error: too few rows to tell"
        mae = figure(self._absolute_error / self._scored)
        rmse = figure(math.sqrt(self._squared_error / self._scored))
        return f"Prediction error on {self._scored:,} rows, before learning: MAE {mae}, RMSE {rmse}"

    def rejections(self) -> list[str]:
        lines = []
        for reason, count in self.rejected.most_common():
            rows = ", ".join([*map(str, self._examples[reason]), "..."][:count])
            lines.append(f"{count:,} rejected: {printable(reason)} (row{'s' * (count > 1)} {rows})")
        return lines

    def why_nothing_was_learnt(self) -> str:
        if not self.read:
            return "there are no rows"
        commonest = [reason for reason, _ in self.rejected.most_common(1)]
        return "; mostly because ".join([self.counts(), *commonest])
