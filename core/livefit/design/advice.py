"""Why a cell is not a number, and what its author should probably do about it."""

import re
import shlex
import unicodedata

from livefit.errors import about_cell
from livefit.formula.expressions import Field, spell
from livefit.formula.terms import Formula

DEBEZIUM_DECIMALS = "if Debezium wrote it, set decimal.handling.mode to double or string"

_TEXT = "is text, not a number"
_DATE = r"(?i)\d{1,4}[-/.]\w{1,9}[-/.]\d{1,4}([ T,].*)?|[a-z]{3,9} \d\d?, \d{4}.*"
_BASE64 = r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)"
_LONGEST_CELL = 100


def why_not_a_number(field: str, cell: str) -> str:
    text = cell.strip()[:_LONGEST_CELL]
    problem, fix = _TEXT, "correct it"
    if re.fullmatch(_DATE, text) and not re.fullmatch(r"\d+(\.\d{3})+(,\d*)?", text):
        problem = "is a date, not a number"
        fix = f"leave the field out, or use a part of it, such as month({_quoted(field)})"
    elif re.fullmatch(r"[+-]?\d[\d\s.,']*", text):
        problem, fix = "has a separator among its digits", "write it as 1234.5"
    elif re.search(r"\d", text) and any(unicodedata.category(c) == "Sc" for c in text):
        problem, fix = "has a currency sign", "write the number alone"
    elif re.fullmatch(r"\(\d[\d.,]*\)", text):
        problem, fix = "is in brackets", "write a negative number with a minus sign"
    elif re.fullmatch(_BASE64, text):
        problem, fix = "is base64, not a number", DEBEZIUM_DECIMALS
    elif re.fullmatch(r"[+-]?\d[\d.,]* ?[^\d\s.,]{1,6}", text):
        problem, fix = "has a unit or a sign after its digits", "write the number alone"
    elif re.fullmatch(r"[^,;=]{1,20}", text) and text.isprintable():  # as a rule can hold it
        fix = f"if it stands for no value, add --missing {shlex.quote(f'{field}={text}')}"
    return about_cell(f"{field} {problem}", cell, fix)


def with_category_advice(reason: str, formula: Formula) -> str:
    """For a field that seems to hold nothing but text. Only a bare feature can be a category."""
    for factor in (factor for term in formula.terms for factor in term.factors):
        if isinstance(factor, Field) and reason.startswith(f"{factor.name} {_TEXT}"):
            shown = re.sub("; (if it stands for no value, add .*|correct it)$", "", reason)
            return f"{shown}; a category needs C({_quoted(factor.name)})"
    return reason


def _quoted(field: str) -> str:
    return spell(Field(field), quoted=True)
