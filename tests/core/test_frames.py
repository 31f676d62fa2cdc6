"""Frames and levels as libraries and people make them."""

import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from pytest import approx

from livefit import LivefitError, Regression
from livefit.design import inputs
from livefit.engine import Engine
from livefit.options import Options
from livefit.results import UNLEARNT


def fitted(formula, frame, **options):
    model = Regression(formula, **options)
    model.learn_many(frame)
    return model


RANDOM = np.random.default_rng(0)
SPANNING = pd.DataFrame({"g": list("abc") * 10, "x": RANDOM.normal(size=30)}).assign(
    a=lambda f: 1.0 * (f.g == "a"),
    b=lambda f: 1 - f.a,
    share=RANDOM.uniform(size=30),
    rest=lambda f: 1 - f.share,
    seven=7.0,
    w=RANDOM.uniform(0.5, 2, 30),
    y=lambda f: 100 + f.x + f.a + RANDOM.normal(size=30),
)


def test_r_squared_of_cell_means():
    frame = {"g": list("aabb"), "y": [100, 102, 101, 103]}
    assert fitted("y ~ C(g) - 1", frame).fit().r_squared == approx(0.2)


@pytest.mark.parametrize(
    "terms", ["C(g)", "x + C(g)", "a + x + b", "share + rest", "x + seven", "x", "x:C(g)", "a + x"]
)
def test_r_squared_is_centred_where_the_terms_span_a_constant(terms):
    formula = f"y ~ {terms} - 1"
    theirs = smf.wls(formula, SPANNING, weights=SPANNING.w).fit().rsquared
    assert fitted(formula, SPANNING, weight="w").fit().r_squared == approx(theirs, rel=1e-9)


def test_r_squared_is_centred_under_ridge_too():
    model = fitted("y ~ x + C(g) - 1", SPANNING, ridge=0.01)
    errors = SPANNING.y - model.predict_many(SPANNING)["prediction"].to_numpy()
    assert model.fit().r_squared == approx(1 - (errors**2).mean() / SPANNING.y.var(ddof=0))


@pytest.mark.parametrize("kind", [float, int])
def test_masked_values_are_missing(kind):
    x = np.ma.array([1, 2, 999, 3], kind, mask=[0, 0, 1, 0])
    model = fitted("y ~ x", {"x": x, "y": [2, 4, 5, 6]})
    assert (model.fit().equation, model.fit().n) == ("y = 0 + 2 x", 3)
    assert fitted("y ~ C(x)", {"x": x, "y": [2, 4, 5, 6]}).fit().n == 3


def test_a_repeated_column_is_refused_if_it_is_read():
    frame = pd.DataFrame([[1, 5, 2, 1], [2, 7, 4, 2]], columns=["x", "x", "y", "z"])
    for formula in ("y ~ x", "y ~ ."):
        with pytest.raises(LivefitError, match="more than one column is named 'x'"):
            fitted(formula, frame)
    assert fitted("y ~ z", frame).fit().equation == "y = 0 + 2 z"


def test_shapes_of_columns():
    x = np.array([[1.0], [2], [3]])
    assert fitted("y ~ x", {"x": x, "y": pd.DataFrame(2 * x)}).fit().equation == "y = 0 + 2 x"
    for column in (np.ones((3, 2)), 5, "abc", {0: 1, 1: 2, 2: 3}, np.float64(1)):
        with pytest.raises(LivefitError, match=r"^x (has the shape|is not a column)"):
            fitted("y ~ x", {"x": column, "y": [1, 2, 3]})


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ C(g)", "y ~ .", "y ~ g * x"])
@pytest.mark.parametrize(
    "dtype",
    [
        pd.CategoricalDtype([1, 2, 10]),
        pd.CategoricalDtype(["low", 'the "middle"', "high"], ordered=True),
        pd.CategoricalDtype([10, 1, 2]),
    ],
)
def test_a_categorical_is_a_category_in_its_own_order(formula, dtype):
    frame = SPANNING[["x", "y"]].assign(g=pd.Categorical.from_codes([2, 0, 1] * 10, dtype=dtype))
    theirs = smf.ols(formula.replace(".", "x + g"), frame).fit().params
    model = Regression.from_bytes(fitted(formula, frame[:1]).to_bytes())
    model.learn_many(frame[1:])
    ours = {name.replace("C(g)", "g"): v for name, v in model.fit().coefficients.items()}
    assert ours == approx({name.replace("C(g)", "g"): v for name, v in theirs.items()})


def test_the_order_of_levels_from_an_enum_or_the_formula():
    frame = pl.DataFrame({"g": ["high", "low", "other"], "y": [5, 1, 2]})
    expected = "y = 1 + 4 C(g)[T.high] + 1 C(g)[T.other]"
    assert fitted("y ~ C(g, levels=['low'])", frame).fit().equation == expected
    frame = frame.cast({"g": pl.Enum(["low", "high", "other"])})
    assert fitted("y ~ g", frame).fit().equation == expected


def test_levels_that_print_alike_are_one():
    composed, decomposed = (unicodedata.normalize(form, "São Tomé") for form in ("NFC", "NFD"))
    levels = ["a", "a ", " a", composed, decomposed, composed.replace(" ", "\xa0"), "  "]
    fit = fitted("y ~ C(g)", {"g": levels, "y": [1, 2, 3, 11, 12, 13, 99]}).fit()
    assert (fit.equation, fit.n) == ("y = 12 - 10 C(g)[T.a]", 6)


def test_levels_that_differ_in_case_stay_apart_with_a_note():
    fit = fitted("y ~ C(g)", {"g": ["Oslo", "oslo"], "y": [1, 3]}).fit()
    assert fit.equation == "y = 1 + 2 C(g)[T.oslo]"
    assert "C(g) has the levels 'Oslo' and 'oslo', which are fitted apart." in fit.notes


def test_a_stored_level_with_a_space_goes_on_learning(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(inputs, "level", str)
        stored = fitted("y ~ C(g)", {"g": [" a", " b"], "y": [1, 3]}).to_bytes()
    model = Regression.from_bytes(stored)
    model.learn_many({"g": [" a", "b"], "y": [3, 7]})
    assert model.fit().equation == "y = 2 + 3 C(g)[T. b]"


def test_a_newest_first_frame_is_refused_where_order_matters():
    frame = pl.DataFrame(
        {"date": [f"2027-01-0{d}" for d in range(5, 0, -1)], "y": [16, 8, 4, 2, 1]}
    )
    with pytest.raises(LivefitError, match=r"newest first.*sort them by date"):
        fitted("y ~ lag(y)", frame, time="date")
    assert fitted("y ~ lag(y)", frame.sort("date"), time="date").fit().terms[1].estimate == 2


def test_every_row_that_is_not_learnt_is_counted_once():
    engine = Engine(Options(formula="y ~ x", time="t", weight="w", window="100s"))
    columns = {
        "t": [200, 201, 202, 203, 204, 5, 9e5, 205],
        "w": [1, 1, 1, 1, 0, 1, 1, 1],
        "x": [1, 2, None, 4, 5, 6, 7, 8],
        "y": [1, 2, None, None, 5, 6, 7, 8],
    }
    step = engine.step(columns, 8, {})
    assert (step.learnt, step.unlearnt) == (3, dict.fromkeys(set(UNLEARNT) - {"outlier"}, 1))
