"""A formula: a target, terms, and perhaps an intercept."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from livefit.errors import LivefitError, no_such_field
from livefit.formula.expressions import (
    Category,
    Expression,
    Field,
    Input,
    Lag,
    TimePart,
    field_of,
    inputs_of,
    spell,
)

MAX_COLUMNS = 250
"""Of terms, a category counting once for each level. Time and memory grow with its square."""


@dataclass(frozen=True, eq=False)
class Term:
    """A product of factors. Their order shows only in its name."""

    factors: tuple[Expression, ...]

    @cached_property
    def categories(self) -> list[Category]:
        return [factor for factor in self.factors if isinstance(factor, Category)]

    @cached_property
    def inputs(self) -> list[Input]:
        return [source for factor in self.factors for source in inputs_of(factor)]

    @cached_property
    def name(self) -> str:
        return ":".join(spell(factor, quoted=False) for factor in self.factors)

    def __str__(self) -> str:
        return ":".join(spell(factor, quoted=True) for factor in self.factors)

    def __mul__(self, other: Term) -> Term:
        return Term(tuple(dict.fromkeys(self.factors + other.factors)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and set(self.factors) == set(other.factors)

    def __hash__(self) -> int:
        return hash(frozenset(self.factors))


@dataclass(frozen=True)
class Dot:
    """`.`: the other fields, less the terms that the formula subtracts."""

    without: tuple[Term, ...] = ()

    def __str__(self) -> str:
        return " - ".join([".", *map(str, self.without)])


@dataclass(frozen=True)
class Formula:
    """A parsed formula, which knows what it reads."""

    target: Term
    parts: tuple[Term | Dot, ...]
    intercept: bool = True

    def __post_init__(self) -> None:
        if len(self.parts) > MAX_COLUMNS:
            raise LivefitError(
                f"the formula has {len(self.parts)} terms; the limit is {MAX_COLUMNS}"
            )
        if not self.parts and not self.intercept:
            raise LivefitError("the formula has no terms: add a field, or keep the intercept")
        if self.target.categories:
            raise LivefitError("the target must be a number, not a category")
        if self.target in self.terms:
            raise LivefitError(f"the target {self.target.name!r} cannot also be a feature")

    @cached_property
    def terms(self) -> list[Term]:
        return [part for part in self.parts if isinstance(part, Term)]

    @cached_property
    def inputs(self) -> list[Input]:
        return list(dict.fromkeys(i for term in [*self.terms, self.target] for i in term.inputs))

    @cached_property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(map(field_of, self.inputs)))

    @cached_property
    def features(self) -> list[str]:
        """The fields that a prediction reads from its own row."""
        sources = (source for term in self.terms for source in term.inputs)
        return list(dict.fromkeys(field_of(s) for s in sources if not isinstance(s, Lag)))

    @cached_property
    def text_fields(self) -> set[str]:
        """Those that are read as categories or times."""
        return {field_of(source) for source in self.inputs if not isinstance(source, Field | Lag)}

    @cached_property
    def label_fields(self) -> list[str]:
        """The target's fields that a late label brings."""
        targets = dict.fromkeys(map(field_of, self.target.inputs))
        fields = [field for field in targets if field not in self.features]
        for field in {field_of(lag) for lag in self.lags}.intersection(fields):
            raise LivefitError(
                f"lag({field}) is not known in time when {field} comes late: remove it"
            )
        if not fields:
            raise LivefitError("the target is made of features, so a label has nothing to bring")
        return fields

    @cached_property
    def time_fields(self) -> set[str]:
        sources = (source.of if isinstance(source, Category) else source for source in self.inputs)
        return {field_of(source) for source in sources if isinstance(source, TimePart)}

    @cached_property
    def categories(self) -> list[Category]:
        return [source for source in self.inputs if isinstance(source, Category)]

    @cached_property
    def lags(self) -> list[Lag]:
        return [source for source in self.inputs if isinstance(source, Lag)]

    @cached_property
    def has_dot(self) -> bool:
        return len(self.terms) < len(self.parts)

    def resolve(self, fields: Iterable[str], reserved: Iterable[str | None] = ()) -> Self:
        """Replace `.` by these fields, less the reserved, the target's, categories and times."""
        taken = {"", *reserved, *map(field_of, self.target.inputs)}
        taken |= self.text_fields
        fields = list(fields)
        others = [Term((Field(field),)) for field in fields if field not in taken]
        terms: list[Term] = []
        for part in self.parts:
            if isinstance(part, Term):
                terms.append(part)
                continue
            for field in (field_of(source) for term in part.without for source in term.inputs):
                if field not in fields and field not in taken:
                    raise LivefitError(no_such_field(field, fields))
            terms += [term for term in others if term not in part.without]
        return replace(self, parts=tuple(dict.fromkeys(terms)))

    def with_categories(self, levels: Mapping[str, tuple[str, ...]]) -> Self:
        """Make these fields categories with these levels first, where they stand bare or in C()."""

        def changed(factor: Expression) -> Expression:
            field = factor.of if isinstance(factor, Category) and not factor.levels else factor
            if isinstance(field, Field) and field.name in levels:
                return Category(field, levels[field.name])
            return factor

        terms = (Term(tuple(dict.fromkeys(map(changed, term.factors)))) for term in self.terms)
        return replace(self, parts=tuple(dict.fromkeys(terms)))

    def __str__(self) -> str:
        right = " + ".join(map(str, self.parts)) or "1"
        return f"{self.target} ~ {right}" + ("" if self.intercept else " - 1")
