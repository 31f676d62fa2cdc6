"""The expressions that a formula's terms are made of."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

NAME = r"[^\W\d]\w*(?:\.\w+)*"

MATH_FUNCTIONS = ("log", "log1p", "sqrt", "abs", "sin", "cos")
TIME_FUNCTIONS = ("hour", "weekday", "month")
PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "negate": 3, "**": 4}


@dataclass(frozen=True)
class Field:
    """A field of the data, by name."""

    name: str


@dataclass(frozen=True)
class TimePart:
    """The hour, weekday or month of a time."""

    function: str
    field: Field


@dataclass(frozen=True)
class Lag:
    """A field's value so many rows earlier for the same key."""

    field: Field
    rows: int


@dataclass(frozen=True)
class Category:
    """A field or a part of a time whose values are levels."""

    of: Field | TimePart
    levels: tuple[str, ...] = ()
    """Those that come first, in this order. The term's name does not show them."""


@dataclass(frozen=True)
class Operation:
    """An operator of PRECEDENCE, one of MATH_FUNCTIONS, or `I`."""

    name: str
    operands: tuple[Expression, ...]


Input = Field | TimePart | Lag | Category
"""What is read from the data. Everything else is computed from inputs."""

Expression = Input | Operation | float


def inputs_of(expression: Expression) -> Iterator[Input]:
    if isinstance(expression, Operation):
        for operand in expression.operands:
            yield from inputs_of(operand)
    elif not isinstance(expression, float):
        yield expression


def field_of(source: Input) -> str:
    if isinstance(source, Category):
        return field_of(source.of)
    return source.name if isinstance(source, Field) else source.field.name


def a_row_earlier(expression: Expression) -> Expression:
    """The expression with each of its fields lagged by one more row."""
    match expression:
        case Field():
            return Lag(expression, 1)
        case Lag(field, rows):
            return Lag(field, rows + 1)
        case Operation(name, operands):
            return Operation(name, tuple(map(a_row_earlier, operands)))
    return expression


def spell(expression: Expression, quoted: bool, within: int = 0) -> str:
    """As statsmodels labels it or, when `quoted`, so that it parses again."""
    match expression:
        case Field(name):
            return f"`{name}`" if quoted and not re.fullmatch(NAME, name) else name
        case TimePart(function, field):
            return f"{function}({spell(field, quoted)})"
        case Lag(field, rows):
            return f"lag({spell(field, quoted)}, {rows})"
        case Category(of, levels) if levels and quoted:
            return f"C({spell(of, quoted)}, levels={json.dumps(levels, ensure_ascii=False)})"
        case Category(of):
            return f"C({spell(of, quoted)})"
        case Operation(name, operands) if name not in PRECEDENCE:
            return f"{name}({spell(operands[0], quoted)})"
        case Operation(name, operands):
            own = PRECEDENCE[name]
            right = spell(operands[-1], quoted, own + (name != "**"))
            left = "" if name == "negate" else spell(operands[0], quoted, own + (name == "**"))
            text = f"-{right}" if name == "negate" else f"{left} {name} {right}"
            return f"({text})" if own < within else text
    return repr(expression).removesuffix(".0")
