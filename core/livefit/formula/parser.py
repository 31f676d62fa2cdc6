"""Formulas as statsmodels spells them: parsed, never evaluated."""

import functools
import json
import math
import re
from typing import NoReturn

from livefit.errors import LivefitError
from livefit.formula.expressions import (
    MATH_FUNCTIONS,
    NAME,
    PRECEDENCE,
    TIME_FUNCTIONS,
    Category,
    Expression,
    Field,
    Lag,
    Operation,
    TimePart,
)
from livefit.formula.terms import MAX_COLUMNS, Dot, Formula, Term

MAX_FORMULA_LENGTH = 100_000
MAX_NESTING = 30
MAX_OPERATIONS_PER_FACTOR = 100
MAX_LAG = 1_000

_FIELD = rf"`[^`]+`|{NAME}"
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_TEXT = r""""(?:[^"\\\0-\x1f]|\\["\\bfnrt]|\\u00[01][0-9a-f]){0,1000}"|'[^'\\]{0,1000}'"""
_TOKEN = re.compile(rf"{_FIELD}|{_NUMBER}|{_TEXT}|\*\*|\S")
_FUNCTIONS = ("C", "I", *MATH_FUNCTIONS, *TIME_FUNCTIONS, "lag")


@functools.lru_cache(maxsize=64)
def parse(text: str) -> Formula:
    if len(text) > MAX_FORMULA_LENGTH:
        raise LivefitError(f"the formula is longer than {MAX_FORMULA_LENGTH:,} characters")
    return _Parser(text).formula()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        tokens = [(match[0], match.start()) for match in _TOKEN.finditer(text)]
        self._ahead = [("", len(text)), *reversed(tokens)]
        self._nesting = self._operations = 0

    def formula(self) -> Formula:
        target = Term((self._factor(),))
        self._expect("~")
        parts: list[Term | Dot] = []
        intercept, adding = True, not self._take("-")
        while True:
            if self._take("1"):
                intercept = adding
            elif self._take("0"):
                intercept = not adding
            elif adding:
                parts += [Dot()] if self._take(".") else self._product()
                self._check_count(len(parts := list(dict.fromkeys(parts))))
            else:
                gone = tuple(self._product())
                parts = [
                    Dot(part.without + gone) if isinstance(part, Dot) else part
                    for part in parts
                    if part not in gone
                ]
            if not self._next:
                return Formula(target, tuple(parts), intercept)
            adding = self._take("+")
            if not adding and not self._take("-"):
                self._fail("+ or - (put a name with spaces in `backticks`, and arithmetic in I())")

    # Between terms, `*` and `:` make interactions.

    def _product(self) -> list[Term]:
        terms = self._interaction()
        while self._take("*"):
            others = self._interaction()
            terms = list(dict.fromkeys([*terms, *others, *self._cross(terms, others)]))
        return terms

    def _interaction(self) -> list[Term]:
        terms = self._group()
        while self._take(":"):
            terms = self._cross(terms, self._group())
        return terms

    def _cross(self, terms: list[Term], others: list[Term]) -> list[Term]:
        self._check_count(len(terms) * len(others))
        return [term * other for term in terms for other in others]

    def _group(self) -> list[Term]:
        if not self._open():
            return [Term((self._factor(),))]
        terms = self._product()
        while self._take("+"):
            terms += self._product()
        self._close()
        return terms

    def _factor(self) -> Expression:
        self._operations = 0
        return self._field_or_call(may_be_category=True)

    def _field_or_call(self, may_be_category: bool = False) -> Expression:
        if len(self._ahead) < 2 or self._ahead[-2][0] != "(":
            return self._field()
        function = self._next.removeprefix("np.")
        if function not in _FUNCTIONS or (function == "C" and not may_be_category):
            self._fail("one of " + ", ".join(_FUNCTIONS[0 if may_be_category else 1 :]))
        self._ahead.pop()
        self._open()
        call = self._arguments(function)
        self._close()
        return call

    def _arguments(self, function: str) -> Expression:
        if function in TIME_FUNCTIONS:
            return TimePart(function, self._field())
        if function == "C":
            start = self._ahead[-1]
            if not isinstance(of := self._field_or_call(), Field | TimePart):
                self._ahead.append(start)
                self._fail("a field, or its hour(), weekday() or month()")
            return Category(of, self._levels() if self._take(",") else ())
        if function == "lag":
            field = self._field()
            if not self._take(","):
                return Lag(field, 1)
            if not re.fullmatch("[1-9][0-9]{0,5}", self._next) or int(self._next) > MAX_LAG:
                self._fail(f"a number of rows from 1 to {MAX_LAG:,}")
            return Lag(field, int(self._ahead.pop()[0]))
        return Operation(function, (self._arithmetic(),))

    def _levels(self) -> tuple[str, ...]:
        for token in ("levels", "=", "["):
            self._expect(token)
        levels = [self._level()]
        while self._take(","):
            levels.append(self._level())
        self._expect("]")
        return tuple(levels)

    def _level(self) -> str:
        sign = "-" * self._take("-")
        if not re.fullmatch(_NUMBER if sign else f"{_NUMBER}|{_TEXT}", self._next):
            self._fail("a level: a number, or text in quotes")
        token = self._ahead.pop()[0]
        return str(json.loads(token)) if token[0] == '"' else sign + token.strip("'")

    # Within a function's brackets, operators are arithmetic.

    def _arithmetic(self, least: int = 1) -> Expression:
        self._operations += 1
        if self._operations > MAX_OPERATIONS_PER_FACTOR:
            self._fail(f"at most {MAX_OPERATIONS_PER_FACTOR} operations")
        left = self._operand()
        while self._next != "negate" and PRECEDENCE.get(self._next, 0) >= least:
            name = self._ahead.pop()[0]
            left = Operation(name, (left, self._arithmetic(PRECEDENCE[name] + (name != "**"))))
        return left

    def _operand(self) -> Expression:
        if self._take("-"):
            return Operation("negate", (self._arithmetic(PRECEDENCE["negate"]),))
        if self._open():
            inner = self._arithmetic()
            self._close()
            return inner
        if self._take("np.pi"):
            return math.pi
        if re.fullmatch(_NUMBER, self._next) and math.isfinite(float(self._next)):
            return float(self._ahead.pop()[0])
        return self._field_or_call()

    def _field(self) -> Field:
        if not re.fullmatch(_FIELD, self._next):
            self._fail("a field name")
        return Field(self._ahead.pop()[0].strip("`"))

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

    def _open(self) -> bool:
        self._nesting += self._next == "("
        if self._nesting > MAX_NESTING:
            self._fail(f"at most {MAX_NESTING} brackets within one another")
        return self._take("(")

    def _close(self) -> None:
        self._expect(")")
        self._nesting -= 1

    def _check_count(self, terms: int) -> None:
        if terms > MAX_COLUMNS:
            self._fail(f"fewer terms; the limit is {MAX_COLUMNS}")

    def _fail(self, expected: str) -> NoReturn:
        at = self._ahead[-1][1]
        place = f"before {self._text[at : at + 20]!r}" if self._next else "at its end"
        raise LivefitError(f"formula, column {at + 1}, {place}: expected {expected}")
