import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

from livefit import LivefitError, Regression
from tests.support.answers import D


def learnt(formula, rows):
    model = Regression(formula)
    for row in rows:
        model.learn_one(row)
    return model


def test_an_exact_line():
    model = learnt("y ~ x", [{"x": x, "y": 10 * x} for x in range(1, 6)])
    assert model.fit().coefficients == {"Intercept": 0, "x": 10}
    assert model.predict_one({"x": 6}).prediction == approx(60)


def test_sums_errors_and_interval_of_five_rows():
    model = learnt("y ~ x", D)
    assert model.sums == {
        "n": 5, "sum(x)": 15, "sum(y)": 20, "sum(x*x)": 55, "sum(x*y)": 66, "sum(y*y)": 86,
    }  # fmt: skip
    assert [t.std_error for t in model.fit().terms] == approx([0.938083, 0.282843], abs=1e-6)
    assert model.predict_one({"x": 6}) == approx((5.8, 1.675078, 9.924922, 5, "ok"), abs=1e-6)


def test_two_features():
    model = Regression("price ~ size + bedrooms")
    sizes, prices = [1000, 1200, 1500, 1800, 2000], [50, 60, 65, 80, 90]
    model.learn_many({"size": sizes, "bedrooms": [2, 3, 3, 4, 4], "price": prices})
    expected = {"Intercept": 10.280374, "size": 0.030374, "bedrooms": 4.112150}
    assert model.fit().coefficients == approx(expected, abs=1e-6)
    assert model.predict_one({"size": 1600, "bedrooms": 3}).prediction == approx(71.214953)


def test_a_unix_time_as_the_feature():
    model = learnt("y ~ x", [{"x": 1_700_000_000 + i, "y": 3 + 2 * i} for i in range(10)])
    assert model.fit().coefficients == {"Intercept": 3 - 3_400_000_000, "x": 2}
    assert model.predict_one({"x": 1_700_000_010}).prediction == approx(23, abs=1e-12)


def test_no_degrees_of_freedom():
    model = learnt("y ~ x", [{"x": 0, "y": 0}, {"x": 1, "y": 1}])
    assert model.predict_one({"x": 0.5}) == (0.5, None, None, 2, "ok")
    assert [term.std_error for term in model.fit().terms] == [None, None]
    assert model.fit().residual_sd is None


def test_of_collinear_terms_the_later_one_goes():
    model = learnt("y ~ x + twice", [row | {"twice": 2 * row["x"]} for row in D])
    assert model.fit().coefficients == approx({"Intercept": 2.2, "x": 0.6, "twice": None})
    assert str(model.fit()).splitlines()[-1].endswith("twice")
    assert model.predict_one({"x": 6, "twice": 12}) == approx((5.8, 1.675078, 9.924922, 5, "ok"))
    assert model.predict_one({"x": 6, "twice": 1}) == approx((5.8, None, None, 5, "undetermined"))


def test_a_missing_target_is_only_predicted_and_a_zero_is_learnt():
    model = learnt("y ~ x", D)
    predictions = model.predict_learn_many({"x": [100, 0, None], "y": [None, 0, 1]})
    assert predictions["prediction"].to_list() == approx([62.2, 2.2, None])
    assert predictions["status"].to_list() == ["extrapolated", "ok", "missing_feature"]
    assert model.fit().n == 6


def test_before_any_row():
    model = Regression("y ~ x")
    assert model.predict_one({"x": 1}) == (None, None, None, 0, "undetermined")
    assert model.fit().coefficients == {"Intercept": None, "x": None}
    assert "NaN" not in model.fit().model_dump_json()


def test_a_constant_target_has_no_r_squared():
    assert learnt("y ~ x", [{"x": x / 7, "y": 0.1} for x in range(50)]).fit().r_squared is None


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (math.inf, "out of range"),
        (1e200, "out of range"),
        (1e-200, "out of range"),
        (10**400, "out of range"),
        ("abc", "text"),
        ([1], "list"),
    ],
)
def test_a_bad_value_is_an_error_and_nothing_is_learnt(value, reason):
    model = learnt("y ~ x", D)
    before = model.to_bytes()
    with pytest.raises(LivefitError, match=reason):
        model.learn_one({"x": value, "y": 1})
    with pytest.raises(LivefitError, match=f"row 1: x is .*{reason}"):
        model.learn_many({"x": [1, value], "y": [1, 1]})
    assert model.to_bytes() == before


@pytest.mark.parametrize("scale_x", [1e-99, 1, 1e99])
@pytest.mark.parametrize("scale_y", [1e-99, 1, 1e99])
def test_the_whole_range_of_magnitudes(scale_x, scale_y):
    model = learnt("y ~ x", [{"x": r["x"] * scale_x, "y": r["y"] * scale_y} for r in D])
    slope = model.fit().terms[1]
    assert slope.estimate / (scale_y / scale_x) == approx(0.6, rel=1e-14)
    assert slope.std_error / (scale_y / scale_x) == approx(0.282843, rel=1e-5)
    assert model.predict_one({"x": 6 * scale_x}).upper / scale_y == approx(9.924922)


def test_a_bad_value_late_in_a_long_frame_leaves_lags_and_sums_alone():
    model = learnt("y ~ lag(x)", D)
    before, x = model.fit(), np.ones(20_000)
    x[-2] = math.inf
    with pytest.raises(LivefitError, match="row 19999"):
        model.learn_many({"x": x, "y": np.ones(20_000)})
    assert model.fit() == before
    assert model.predict_one({}) == learnt("y ~ lag(x)", D).predict_one({})


def test_a_misspelt_field_gets_the_nearest_name():
    with pytest.raises(LivefitError, match="did you mean 'bedrooms'"):
        Regression("y ~ bedroms").learn_one({"bedrooms": 1, "y": 1})


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame(D),
        pl.DataFrame(D).cast(pl.String),
        pl.DataFrame(D).cast(pl.Decimal(10, 2)),
        pl.DataFrame([*D, {"x": None, "y": 1}]),
        pd.DataFrame(D, index=[9, 8, 7, 6, 5]),
        pd.DataFrame([*D, {"x": None, "y": 1}]).astype("Int64"),
        {"x": np.arange(1, 6), "y": [" 2", "4.0", 5, 4.0, "5e0"]},
    ],
)
def test_every_kind_of_frame(frame):
    model = Regression("y ~ .")
    model.learn_many(frame)
    assert model.to_bytes() == learnt("y ~ x", D).to_bytes()


def test_columns_of_unequal_length():
    with pytest.raises(LivefitError, match="length"):
        Regression("y ~ x").learn_many({"x": [1, 2], "y": [1]})


def test_predicting_changes_nothing():
    model = learnt("y ~ x", D)
    before = model.to_bytes()
    assert model.predict_many(pl.DataFrame(D))["n"].to_list() == [5] * 5
    assert model.to_bytes() == before


def test_models_of_different_formulas_do_not_add():
    with pytest.raises(LivefitError, match="cannot add"):
        Regression("y ~ x") + Regression("y ~ x - 1")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "checksum"),
        (lambda data: data[:40] + b"\xff" + data[41:], "checksum"),
        (lambda data: data[:2] + b"\xff" + data[3:], "upgrade livefit"),
        (lambda data: b"", "not data saved by livefit"),
    ],
)
def test_damaged_bytes_are_refused(damage, message):
    with pytest.raises(LivefitError, match=message):
        Regression.from_bytes(damage(learnt("y ~ x", D).to_bytes()))
