"""Telling the user what became of the records of a replay."""

from collections import Counter, defaultdict

from livefit.design.advice import with_category_advice
from livefit.engine import Settled
from livefit.errors import gist
from livefit.formula.terms import Formula
from livefit.text import counted, printable
from livefit_worker.columns.batch import Batch
from livefit_worker.messages import DeadLetter
from livefit_worker.pipeline import Outcome, RunStatistics

EXAMPLES_PER_REASON = 5


class Reasons:
    """Rejects counted by kind. The first of each kind speaks for the others."""

    def __init__(self) -> None:
        self._counts, self._firsts = Counter[str](), dict[str, str]()
        self._rows: dict[str, list[int]] = defaultdict(list)

    def add(self, reason: str, row: int | None = None) -> None:
        self._firsts.setdefault(kind := gist(reason), reason)
        self._counts[kind] += 1
        if row and self._counts[kind] <= EXAMPLES_PER_REASON:
            self._rows[kind].append(row)

    def total(self) -> int:
        return self._counts.total()

    def commonest(self) -> str | None:
        return next((self._firsts[kind] for kind, _ in self._counts.most_common(1)), None)

    def lines(self) -> list[str]:
        lines = []
        for kind, count in self._counts.most_common():
            rows = ", ".join([*map(str, self._rows[kind]), "..."][:count])
            where = f" (row{'s' * (count > 1)} {rows})" * bool(self._rows[kind])
            cell = self._firsts[kind].removeprefix(kind)
            lines.append(printable(f"{count:,} rejected: {kind}{where}{cell}"))
        return lines


class Summary:
    """The closing lines of a replay: its run statistics, and the reasons behind them."""

    def __init__(self, is_joined: bool = False) -> None:
        self._is_joined, self.rejected, self._refused_labels = is_joined, Reasons(), Reasons()
        self.statistics, self._lacking = RunStatistics(), Counter[str]()
        self._crowded_out = self._turned_away = 0

    @property
    def read(self) -> int:
        return self.statistics.predictions + self.statistics.rejects

    def add(self, outcome: Outcome, rows: Batch | None) -> None:
        numbers = ((rows and rows.origins) or {}).get("row")
        for index, reason in outcome.rejects.items():
            row = self.read + index + 1 if numbers is None else int(numbers[index])
            self.rejected.add(reason, row)
        self.statistics.add(outcome)
        for name, mask in outcome.lacking.items():
            self._lacking[name] += int(mask[outcome.accepted].sum())

    def add_labels(
        self, settled: Settled, refused: list[tuple[DeadLetter, str]], are_own: bool
    ) -> None:
        """Where rows bring their own labels, a fault in a label makes its row a reject."""
        self.statistics.settle(settled)
        self.statistics.unlabelled += settled.turned_away * are_own
        self._turned_away += settled.turned_away * (not are_own)
        self._crowded_out += settled.crowded_out
        for letter, reason in refused:
            if are_own and reason not in Settled.UNPAIRED:
                self.rejected.add(reason, letter.origin.get("row"))
                self.statistics.unlabelled -= 1
            else:
                self._refused_labels.add(reason)

    def counts(self) -> str:
        learnt, unlearnt = self.statistics.learnt, Counter(self.statistics.unlearnt)
        others = {
            "never labelled": self.statistics.unlabelled,
            "without a target": unlearnt["no_target"],
            "missing a feature": unlearnt["missing_feature"],
            "of weight 0": unlearnt["zero_weight"],
            "too old": unlearnt["too_old"],
            "with a wild time": unlearnt["wild_time"],
            "left out as outliers": unlearnt["outlier"],
            "rejected": self.rejected.total() + self._turned_away,
        }
        parts = [f"{count:,} {fate}" for fate, count in others.items() if count > 0]
        return ", ".join([f"{counted(self.read, 'row')}: {learnt:,} learnt", *parts])

    def rejections(self, features: list[str]) -> list[str]:
        lines = self.rejected.lines()
        for name in (name for name in features if self._lacking[name]):
            lines.append(f"{printable(name)} is missing in {counted(self._lacking[name], 'row')}")
        if self._is_joined:
            labels = counted(self.statistics.matched + self._refused_labels.total(), "label")
            lines.append(f"{labels}: {self.statistics.matched:,} matched")
        lines += self._refused_labels.lines()
        if expired := self.statistics.expired:
            lines.append(f"{counted(expired, 'model')} expired")
        if self._crowded_out:
            lines.append(f"{counted(self._crowded_out, 'row')} could not wait: raise --max-pending")
        return lines

    def why_nothing_was_learnt(self, formula: Formula) -> str:
        if not self.read:
            return "there are no rows"
        reason = max(self.rejected, self._refused_labels, key=Reasons.total).commonest()
        if reason:
            return f"{self.counts()}; mostly because {with_category_advice(reason, formula)}"
        empty = [name for name, count in self._lacking.items() if count == self.read]
        return self.counts() + "".join(f"; {name} has no values" for name in empty)
