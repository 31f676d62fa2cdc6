"""What became of the records of one run."""

from collections import Counter, defaultdict

from livefit.errors import gist
from livefit.joining.join import Settled
from livefit.joining.matching import CROWDED_OUT, DUPLICATE, UNMATCHED
from livefit.reports.tables import counted, printable
from livefit.terms.advice import with_category_advice
from livefit.terms.formula import Formula
from livefit_worker.batch import Batch
from livefit_worker.messages import Receipt
from livefit_worker.pipeline import Outcome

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


class Tally:
    def __init__(self, is_joined: bool = False) -> None:
        self._is_joined, self.rejected, self._refused_labels = is_joined, Reasons(), Reasons()
        self.read = self.learnt = self.predicted = 0
        self._matched = self._unlabelled = self._crowded_out = self._turned_away = 0
        self._unlearnt, self._lacking = Counter[str](), Counter[str]()

    def add(self, outcome: Outcome, rows: Batch) -> None:
        numbers = (rows.origins or {}).get("row")
        for index, reason in outcome.faults.items():
            self.rejected.add(
                reason, self.read + index + 1 if numbers is None else int(numbers[index])
            )
        self.read += len(outcome.accepted) + len(outcome.faults)
        self.predicted += len(outcome.accepted) - outcome.statuses["missing_feature"]
        self._lacking.update(
            {f: int(mask[outcome.accepted].sum()) for f, mask in outcome.lacking.items()}
        )
        self.add_learning(outcome)

    def add_learning(self, outcome: Outcome) -> None:
        self.learnt += outcome.learnt
        self._unlearnt += outcome.unlearnt

    def add_labels(
        self, settled: Settled, refused: list[tuple[Receipt, str]], are_own: bool
    ) -> None:
        """Where rows bring their own labels, a fault in a label makes its row a reject."""
        self._matched += settled.matched
        self._unlabelled += settled.unlabelled + settled.turned_away * are_own
        self._turned_away += settled.turned_away * (not are_own)
        self._crowded_out += settled.crowded_out
        for receipt, reason in refused:
            if are_own and reason not in (CROWDED_OUT, DUPLICATE, UNMATCHED):
                self.rejected.add(reason, receipt.origin.get("row"))
                self._unlabelled -= 1
            else:
                self._refused_labels.add(reason)

    def counts(self) -> str:
        others = {
            "never labelled": self._unlabelled,
            "without a target": self._unlearnt["no_target"],
            "missing a feature": self._unlearnt["missing_feature"],
            "rejected": self.rejected.total() + self._turned_away,
        }
        others["left out for their time or weight"] = self.read - self.learnt - sum(others.values())
        parts = [f"{count:,} {fate}" for fate, count in others.items() if count > 0]
        return ", ".join([f"{counted(self.read, 'row')}: {self.learnt:,} learnt", *parts])

    def rejections(self, features: list[str]) -> list[str]:
        lines = self.rejected.lines()
        for name in (name for name in features if self._lacking[name]):
            lines.append(f"{printable(name)} is missing in {counted(self._lacking[name], 'row')}")
        if self._is_joined:
            labels = counted(self._matched + self._refused_labels.total(), "label")
            lines.append(f"{labels}: {self._matched:,} matched")
        lines += self._refused_labels.lines()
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
