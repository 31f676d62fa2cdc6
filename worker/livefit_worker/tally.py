"""What became of the records of one run."""

from collections import Counter, defaultdict

from livefit.joining.join import Settled
from livefit.reports.tables import counted, printable
from livefit_worker.pipeline import Outcome

EXAMPLES_PER_REASON = 5


class Tally:
    def __init__(self, is_joined: bool = False) -> None:
        self._is_joined, self._matched, self._refused = is_joined, 0, Counter[str]()
        self.read = self.learnt = self._incomplete = self._unlabelled = self._crowded_out = 0
        self.rejected: Counter[str] = Counter()
        self._examples: dict[str, list[int]] = defaultdict(list)

    def add(self, outcome: Outcome) -> None:
        for index, reason in outcome.faults.items():
            self.rejected[reason] += 1
            if self.rejected[reason] <= EXAMPLES_PER_REASON:
                self._examples[reason].append(self.read + index + 1)
        self.read += len(outcome.accepted) + len(outcome.faults)
        self.learnt += outcome.learnt
        incomplete = outcome.predictions["status"] == "missing_feature"
        self._incomplete += int(incomplete.sum())
        if not self._is_joined:
            self._unlabelled += int((outcome.predictions["actual"].is_null() & ~incomplete).sum())

    def add_labels(self, settled: Settled) -> None:
        self._matched += settled.matched
        self._unlabelled += settled.unlabelled
        self._crowded_out += settled.crowded_out
        self._refused.update(reason for _, reason in settled.refused)

    @property
    def predicted(self) -> int:
        return self.read - self.rejected.total() - self._incomplete

    def counts(self) -> str:
        others = {
            "never labelled" if self._is_joined else "without a target": self._unlabelled,
            "missing a feature": self._incomplete,
            "rejected": self.rejected.total(),
        }
        others["left out for their time or weight"] = self.read - self.learnt - sum(others.values())
        parts = [f"{count:,} {fate}" for fate, count in others.items() if count > 0]
        return ", ".join([f"{counted(self.read, 'row')}: {self.learnt:,} learnt", *parts])

    def rejections(self) -> list[str]:
        lines = []
        for reason, count in self.rejected.most_common():
            rows = ", ".join([*map(str, self._examples[reason]), "..."][:count])
            lines.append(f"{count:,} rejected: {printable(reason)} (row{'s' * (count > 1)} {rows})")
        if self._is_joined:
            labels = counted(self._matched + self._refused.total(), "label")
            lines.append(f"{labels}: {self._matched:,} matched")
        lines += [f"{n:,} rejected: {printable(why)}" for why, n in self._refused.most_common()]
        if self._crowded_out:
            lines.append(f"{counted(self._crowded_out, 'row')} could not wait: raise --max-pending")
        return lines

    def why_nothing_was_learnt(self) -> str:
        if not self.read:
            return "there are no rows"
        commonest = [reason for reason, _ in (self.rejected + self._refused).most_common(1)]
        return "; mostly because ".join([self.counts(), *commonest])
