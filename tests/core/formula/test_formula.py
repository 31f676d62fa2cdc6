import contextlib
import random

import pytest

from livefit import LivefitError
from livefit.formula.parser import parse


@pytest.mark.parametrize(
    ("text", "standard"),
    [
        ("y~a+b", "y ~ a + b"),
        ("y ~ a + a + 1", "y ~ a"),
        ("y ~ -1 + a", "y ~ a - 1"),
        ("y ~ 0 + a", "y ~ a - 1"),
        ("y ~ a + b - a", "y ~ b"),
        ("y ~ 1", "y ~ 1"),
        ("`pm2.5` ~ `a b` + I(`a b`**2) + größe", "pm2.5 ~ `a b` + I(`a b` ** 2) + größe"),
        ("y ~ a*b*c - a:b:c", "y ~ a + b + a:b + c + a:c + b:c"),
        ("y ~ (a + b):C(c) + C(c):a", "y ~ a:C(c) + b:C(c)"),
        ("np.log(y) ~ lag(y) + C(hour(t)) + a.b", "log(y) ~ lag(y, 1) + C(hour(t)) + a.b"),
        ("y ~ I(-(a-(b-c))**-2/(1e-3*d))", "y ~ I(-(a - (b - c)) ** (-2) / (0.001 * d))"),
        ("y ~ I((a**b)**c + a**b**c + (-a)**2)", "y ~ I((a ** b) ** c + a ** b ** c + (-a) ** 2)"),
        ("y ~ I + . - b", "y ~ I + . - b"),
    ],
)
def test_standard_spelling(text, standard):
    assert str(parse(text)) == standard
    assert parse(standard) == parse(text)


def test_the_dot_is_the_other_fields_in_order():
    formula = parse("y ~ c + . - b + I(a**2)").resolve(["a", "y", "b", "c", "d"])
    assert str(formula) == "y ~ c + a + d + I(a ** 2)"


def test_subtracting_an_unknown_field_from_the_dot():
    with pytest.raises(LivefitError, match="did you mean 'date'"):
        parse("y ~ . - dat").resolve(["date", "y"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y = x", "column 3, before '= x': expected ~"),
        ("y ~ x +", "at its end: expected a field"),
        ("y ~ fixed acidity", "column 11.*backticks"),
        ("y ~ __import__('os')", "column 5.*expected one of C, I, log"),
        ("y ~ x + y", "cannot also be a feature"),
        ("y ~ log(x", "at its end: expected \\)"),
        ("y ~ log(C(x))", "column 9"),
        ("y ~ C(log(x))", "column 7"),
        ("y ~ lag(x, 0)", "column 12.*from 1 to 1,000"),
        ("C(y) ~ x", "must be a number"),
        ("y ~ " + "(" * 1000, "at most 30 brackets"),
        ("y ~ I(" + "x+" * 1000 + "x)", "at most 100 operations"),
        ("y ~ " + "*".join("abcdefghijklmnopqrstuvwx"), "the limit is 250"),
        ("y ~ 0", "no terms"),
        ("y ~ " + "+".join(f"x{i}" for i in range(251)), "the limit is 250"),
    ],
    ids=lambda text: text[:20],
)
def test_errors_name_their_place(text, message):
    with pytest.raises(LivefitError, match=message):
        parse(text)


def test_random_text_is_refused_or_spelt_back_to_the_same_formula():
    chance, parsed = random.Random(0), 0
    pieces = [*"ab.12+-*:/(),`", "**", "I(", "C(", "log(", "lag(", "hour(", "a", ")", " "]
    for _ in range(30_000):
        with contextlib.suppress(LivefitError):
            formula = parse("y ~ " + "".join(chance.choices(pieces, k=chance.randint(1, 8))))
            parsed += 1
            assert parse(str(formula)) == formula
    assert parsed > 500
