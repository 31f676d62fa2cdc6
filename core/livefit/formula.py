"""Formulas such as `price ~ size + I(size**2) - 1`: parsed, never evaluated."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NoReturn, Self

from livefit.errors import LivefitError, no_such_field

MAX_TERMS = 250  # so that one model's state fits a Kafka message
MAX_POWER = 30
MAX_FORMULA_LENGTH = 100_000

_NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(rf"`[^`]+`|{_NAME}|\d+|\*\*|\S")


@dataclass(frozen=True)
class Term:
    field: str
    power: int = 1

    @property
    def name(self) -> str:
        """The label in a model document, as statsmodels writes it."""
        return self.field if self.power == 1 else f"I({self.field} ** {self.power})"

    def __str__(self) -> str:
        field = self.field if re.fullmatch(_NAME, self.field) else f"`{self.field}`"
        return replace(self, field=field).name


@dataclass(frozen=True)
class Dot:
    """`.`: the other fields, less the terms that the formula subtracts."""

    without: tuple[Term, ...] = ()

    def __str__(self) -> str:
        return " - ".join([".", *map(str, self.without)])


@dataclass(frozen=True)
class Formula:
    target: Term
    parts: tuple[Term | Dot, ...]
    intercept: bool = True

    def __post_init__(self) -> None:
        if len(self.parts) > MAX_TERMS:
            raise LivefitError(f"the formula has {len(self.parts)} terms; the limit is {MAX_TERMS}")
        if not self.parts and not self.intercept:
            raise LivefitError("the formula has no terms: add a field, or keep the intercept")
        if any(term.field == self.target.field for term in self.terms):
            raise LivefitError(f"the target {self.target.field!r} cannot also be a feature")

    @property
    def terms(self) -> list[Term]:
        return [part for part in self.parts if isinstance(part, Term)]

    @property
    def fields(self) -> list[str]:
        """The input fields, each once, the target's last."""
        return list(dict.fromkeys(term.field for term in [*self.terms, self.target]))

    @property
    def has_dot(self) -> bool:
        return len(self.terms) < len(self.parts)

    def resolve(self, fields: Iterable[str]) -> Self:
        """Replace `.` by these fields."""
        others = [field for field in fields if field and field != self.target.field]
        terms: list[Term] = []
        for part in self.parts:
            if isinstance(part, Term):
                terms.append(part)
                continue
            for term in part.without:
                if term.field not in others:
                    raise LivefitError(no_such_field(term.field, others))
            terms += [term for term in map(Term, others) if term not in part.without]
        return replace(self, parts=tuple(dict.fromkeys(terms)))

    def __str__(self) -> str:
        right = " + ".join(map(str, self.parts)) or "1"
        return f"{self.target} ~ {right}" + ("" if self.intercept else " - 1")


def parse(text: str) -> Formula:
    if len(text) > MAX_FORMULA_LENGTH:
        raise LivefitError(f"the formula is longer than {MAX_FORMULA_LENGTH:,} characters")
    return _Parser(text).formula()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        tokens = [(match[0], match.start()) for match in _TOKEN.finditer(text)]
        self._ahead = [("", len(text)), *reversed(tokens)]

    def formula(self) -> Formula:
        target = Term(self._field())
        self._expect("~")
        parts: list[Term | Dot] = []
        intercept, adding = True, not self._take("-")
        while True:
            if self._take("1"):
                intercept = adding
            elif self._take("0"):
                intercept = not adding
            elif adding:
                parts.append(Dot() if self._take(".") else self._term())
            else:
                term = self._term()
                parts = [
                    Dot((*part.without, term)) if isinstance(part, Dot) else part
                    for part in parts
                    if part != term
                ]
            if not self._next:
                return Formula(target, tuple(dict.fromkeys(parts)), intercept)
            adding = self._take("+")
            if not adding and not self._take("-"):
                self._fail("+ or - (put a name with spaces or dots in `backticks`)")

    def _term(self) -> Term:
        field = self._field()
        if field != "I" or not self._take("("):
            return Term(field)
        field = self._field()
        self._expect("**")
        if self._next not in map(str, range(1, MAX_POWER + 1)):
            self._fail(f"a whole power from 1 to {MAX_POWER}")
        power = int(self._ahead.pop()[0])
        self._expect(")")
        return Term(field, power)

    def _field(self) -> str:
        if not re.fullmatch(rf"`[^`]+`|{_NAME}", self._next):
            self._fail("a field name")
        return self._ahead.pop()[0].strip("`")

    @property
    def _next(self) -> str:
        return self._ahead[-1][0]

    def _take(self, token: str) -> bool:
        found = self._next == token
        if found:
            self._ahead.pop()
        return found

    def _expect(self, token: str) -> None:
        if not self._take(token):
            self._fail(token)

    def _fail(self, expected: str) -> NoReturn:
        at = self._ahead[-1][1]
        place = f"before {self._text[at : at + 20]!r}" if self._next else "at its end"
        raise LivefitError(f"formula, column {at + 1}, {place}: expected {expected}")
