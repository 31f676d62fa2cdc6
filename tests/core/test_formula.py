import pytest

from livefit import LivefitError
from livefit.formula import parse


@pytest.mark.parametrize(
    ("text", "standard"),
    [
        ("y~a+b", "y ~ a + b"),
        ("y ~ a + a + 1", "y ~ a"),
        ("y ~ -1 + a", "y ~ a - 1"),
        ("y ~ 0 + a", "y ~ a - 1"),
        ("y ~ a + b - a", "y ~ b"),
        ("y ~ 1", "y ~ 1"),
        ("`pm2.5` ~ `a b` + I(`a b`**2) + größe", "`pm2.5` ~ `a b` + I(`a b` ** 2) + größe"),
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
        ("y ~ __import__('os')", "column"),
        ("y ~ x + y", "cannot also be a feature"),
        ("y ~ 0", "no terms"),
        ("y ~ " + "+".join(f"x{i}" for i in range(251)), "the limit is 250"),
    ],
)
def test_errors_name_their_place(text, message):
    with pytest.raises(LivefitError, match=message):
        parse(text)
