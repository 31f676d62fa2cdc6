"""The columns that a formula has, given the levels met so far.

Column 0 is the constant, with or without an intercept, and the last is the target. Every level
has a column, the reference too: which level that is depends on a model's rows, and shards with
different levels must still add up.
"""

import functools
import itertools
import math
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from livefit.design.values import level, lookalikes
from livefit.formula.expressions import Category, spell
from livefit.formula.terms import Formula, Term
from livefit.jit import Floats, Ints

Levels = Sequence[Sequence[str]]
"""Of each of a formula's categories."""


class Coding(NamedTuple):
    """Which level each column has, by its rank or else -1. Each has shape (categories, width)."""

    witness: Ints  # in the category's simplest term, whose sums show which levels a model has met
    reduced: Ints  # in the terms that leave out the reference level


class Layout:
    """Names and orders the columns of a formula, for some levels of its categories."""

    def __init__(self, formula: Formula, levels: Levels) -> None:
        self.formula = formula
        self.levels = [_in_order(*pair) for pair in zip(formula.categories, levels, strict=True)]
        self._levels_of = dict(zip(formula.categories, self.levels, strict=True))
        self.columns = [(term, chosen) for term in formula.terms for chosen in self._choices(term)]
        self.width = len(self.columns) + 2
        reduced = _reduced_categories(formula)
        self.names = [
            "Intercept",
            *(_name(term, chosen, reduced[term]) for term, chosen in self.columns),
            formula.target.name,
        ]
        self.ranks = np.full((len(self.levels), self.width), -1)
        self.coding = Coding(self.ranks.copy(), self.ranks.copy())
        for row, (category, texts) in enumerate(self._levels_of.items()):
            terms = [term for term in formula.terms if category in term.factors]
            simplest = min(terms, key=lambda term: len(term.factors))
            for column, (term, chosen) in enumerate(self.columns, 1):
                if category in chosen:
                    rank = self.ranks[row, column] = texts.index(chosen[category])
                    self.coding.witness[row, column] = rank if term == simplest else -1
                    self.coding.reduced[row, column] = rank if category in reduced[term] else -1

    @functools.cached_property
    def lookalikes(self) -> dict[Category, list[str]]:
        """The categories that have two levels which differ only in letter case, with those two."""
        return {c: pair for c, texts in self._levels_of.items() if (pair := lookalikes(texts))}

    @functools.cached_property
    def codes(self) -> Floats:
        """A number for each name, by which stored figures refer to a column wherever it moves."""
        return np.array([1.0 + zlib.crc32(name.encode()) for name in self.names])

    def name_of(self, code: float) -> str | None:
        return next((self.names[column] for column in np.flatnonzero(self.codes == code)), None)

    def level_count(self, category: Category) -> int:
        return len(self._levels_of[category])

    def positions_in(self, wider: Layout) -> Ints:
        """Where each of these columns stands in a layout with more levels."""
        positions = {
            (term, *chosen.values()): i for i, (term, chosen) in enumerate(wider.columns, 1)
        }
        middle = [positions[term, *chosen.values()] for term, chosen in self.columns]
        return np.array([0, *middle, wider.width - 1])

    def _choices(self, term: Term) -> Iterator[dict[Category, str]]:
        """The first category varies fastest, as in statsmodels."""
        backwards = [self._levels_of[category] for category in reversed(term.categories)]
        for texts in itertools.product(*backwards):
            yield dict(zip(term.categories, reversed(texts), strict=True))


def column_count(formula: Formula, level_counts: Sequence[int]) -> int:
    counts = dict(zip(formula.categories, level_counts, strict=True))
    return sum(math.prod(counts[category] for category in t.categories) for t in formula.terms)


def _reduced_categories(formula: Formula) -> dict[Term, list[Category]]:
    """A term needs no column for a category's reference where the model has the term without it."""
    spanned = {*formula.terms, *([Term(())] if formula.intercept else [])}
    reduced: dict[Term, list[Category]] = {}
    for term in formula.terms:
        rests = {c: Term(tuple(f for f in term.factors if f != c)) for c in term.categories}
        reduced[term] = [category for category, rest in rests.items() if rest in spanned]
        if len(rests) == 1:
            spanned.update(rests.values())
    return reduced


def _name(term: Term, chosen: dict[Category, str], reduced: list[Category]) -> str:
    return ":".join(
        spell(factor, quoted=False)
        + (
            f"[{'T.' * (factor in reduced)}{chosen[factor]}]"
            if isinstance(factor, Category)
            else ""
        )
        for factor in term.factors
    )


def _in_order(category: Category, texts: Sequence[str]) -> list[str]:
    """The levels that the formula lists, then numbers, then text."""
    listed = {level(text): rank for rank, text in enumerate(category.levels)}
    return sorted(texts, key=lambda text: (listed.get(text, math.inf), _as_number(text), text))


def _as_number(text: str) -> float:
    try:
        return math.inf if math.isnan(value := float(text)) else value
    except ValueError:
        return math.inf
