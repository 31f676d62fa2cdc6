"""Categories, interactions, functions, times, lags, weights and rules for values."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from pytest import approx

from livefit import LivefitError, Regression
from livefit.design import times
from tests.support.answers import D, exact_fit

FUNCTIONS = {name: getattr(np, name) for name in ("log", "log1p", "sqrt", "sin", "cos")}
globals().update(FUNCTIONS)  # where statsmodels looks for a formula's functions


@pytest.fixture(scope="module")
def hours(shared_data):
    return pd.read_csv(shared_data / "real/hour.csv")


def fitted(formula, frame, **options):
    model = Regression(formula, inference="classical", **options)
    model.learn_many(frame)
    return model


def assert_equal_fits(ours, theirs):
    assert ours.coefficients == approx(theirs.params.to_dict(), rel=1e-8)
    assert {t.name: t.std_error for t in ours.terms} == approx(theirs.bse.to_dict(), rel=1e-8)
    assert (ours.dof, ours.residual_sd**2) == approx((theirs.df_resid, theirs.scale))


@pytest.mark.parametrize(
    "formula",
    [
        "cnt ~ temp + hum + windspeed + C(hr)",
        "cnt ~ C(season) + C(weathersit) + temp - 1",
        "cnt ~ C(season)*temp",
        "cnt ~ C(season):temp + C(yr):temp",
        "cnt ~ C(season)*C(workingday) + temp*hum",
        "log(cnt) ~ sqrt(temp) + log1p(hum) + abs(temp - 0.5) + sin(hr / 4) + cos(hr / 4)",
        "I(cnt / 2) ~ I((temp - atemp) ** 2) + I(1 / temp) + I(hum ** 1.5) + I(-hr * 2 + yr)",
    ],
)
def test_formulas_equal_statsmodels(hours, formula):
    model, theirs = fitted(formula, hours), smf.ols(formula, hours).fit()
    assert_equal_fits(model.fit(), theirs)
    predicted = model.predict_many(hours)["prediction"]
    np.testing.assert_allclose(predicted, theirs.fittedvalues, atol=1e-8)


def test_text_levels_and_missing_targets_equal_statsmodels(shared_data):
    frame = pd.read_csv(shared_data / "real/beijing-pm25.csv").rename(columns={"pm2.5": "pm"})
    formula = "pm ~ DEWP + TEMP + PRES + Iws + C(cbwd)"
    assert_equal_fits(fitted(formula, frame).fit(), smf.ols(formula, frame).fit())


def test_weights_and_level_equal_statsmodels(hours):
    formula, weights = "cnt ~ temp + C(season)", hours.atemp + 0.1
    frame = hours.assign(w=weights)
    model, theirs = (
        fitted(formula, frame, weight="w", level=0.99),
        smf.wls(formula, frame, weights=weights).fit(),
    )
    assert_equal_fits(model.fit(), theirs)
    assert model.fit().r_squared == approx(theirs.rsquared)
    assert model.fit().terms[1].upper == approx(theirs.conf_int(0.01)[1]["temp"])
    expected = theirs.get_prediction(frame, weights=weights).conf_int(obs=True, alpha=0.01)
    np.testing.assert_allclose(
        model.predict_many(frame).select("lower", "upper"), expected, atol=1e-7
    )


def test_a_weight_of_zero_is_not_learnt_and_a_bad_one_is_refused():
    model = fitted("y ~ x", {"x": [1, 2, 3], "y": [1, 2, 9], "w": [1, 2, 0]}, weight="w")
    assert (model.fit().n, model.predict_one({"x": 5}).prediction) == (2, approx(5))
    for weight, reason in [(-1, "out of range for a weight"), (None, "w is missing")]:
        with pytest.raises(LivefitError, match=reason):
            model.learn_one({"x": 1, "y": 1, "w": weight})


def test_ridge_leaves_the_intercept_alone():
    frame = pl.DataFrame(D).with_columns(twice=2 * pl.col("x"))
    fit = fitted("y ~ x + twice", frame, ridge=4).fit()
    rows = [[1, x, 2 * x] for x in frame["x"]]
    expected = exact_fit([*rows, [0, 2, 0], [0, 0, 2]], [*frame["y"], 0, 0])
    assert list(fit.coefficients.values()) == approx(expected, rel=1e-14)
    residuals = frame["y"].to_numpy() - np.array(rows) @ expected
    assert fit.r_squared == approx(1 - residuals @ residuals / 6)


def test_a_new_level_is_undetermined_then_learnt():
    frame = {"zone": list("AAABB"), "x": [1, 2, 3, 1, 2], "y": [3, 5, 7, 13, 15]}
    model = Regression("y ~ x + C(zone)")
    predictions = model.predict_learn_many(frame).select("prediction", "status")
    assert predictions.row(3) == (approx(3), "undetermined")
    assert predictions.row(4) == (approx(15), "ok")
    assert model.fit().coefficients == {"Intercept": 1, "x": 2, "C(zone)[T.B]": 10}

    assert model.predict_one({"zone": "0", "x": 1}).status == "undetermined"
    model.learn_one({"zone": "0", "x": 1, "y": 0})
    assert model.fit().coefficients == {
        "Intercept": -2,
        "x": 2,
        "C(zone)[T.A]": 3,
        "C(zone)[T.B]": 13,
    }


def test_a_number_is_one_level_however_it_is_typed():
    model = Regression("y ~ C(k) - 1")
    for k in (10, 10.0, "10", np.int8(10), 9, "9.00", None):
        model.learn_one({"k": k, "y": 1})
    assert list(model.fit().coefficients) == ["C(k)[9]", "C(k)[10]"]


def test_levels_past_the_cap_are_refused_and_predicting_uses_none():
    model = fitted("y ~ C(k)", {"k": list("abzyx"), "y": [1, 2, None, None, None]}, max_levels=3)
    model.learn_one({"k": "c", "y": 3})
    with pytest.raises(LivefitError, match=r"C\(k\) has 3 levels already"):
        model.learn_one({"k": "d", "y": 4})
    with pytest.raises(LivefitError, match="past 250 columns"):
        fitted("y ~ C(a):C(b)", {"a": range(20), "b": range(20), "y": range(20)})


def test_models_with_different_levels_add(hours):
    formula, night = "cnt ~ temp*C(hr)", hours.hr < 6
    merged = fitted(formula, hours[~night]) + fitted(formula, hours[night])
    whole = fitted(formula, hours).fit()
    assert merged.fit().coefficients == approx(whole.coefficients, rel=1e-14)


@pytest.mark.parametrize(
    ("formula", "x"),
    [
        ("y ~ log(x)", 0),
        ("y ~ sqrt(x)", -1),
        ("y ~ log1p(x)", -1),
        ("y ~ I(1 / x)", 0),
        ("log(x) ~ y", -1),
    ],
)
def test_a_value_outside_a_domain_is_refused(formula, x):
    with pytest.raises(LivefitError, match=r"x.* is undefined"):
        Regression(formula).learn_one({"x": x, "y": 1})


def test_text_in_a_bare_field_suggests_a_category():
    with pytest.raises(LivefitError, match=r"needs C\(zone\)"):
        Regression("y ~ zone").learn_one({"zone": "A", "y": 1})


def test_parts_of_a_time_equal_pandas(hours):
    frame = hours.assign(t=pd.to_datetime(hours.dteday) + pd.to_timedelta(hours.hr, "h"))
    frame = frame.assign(h=frame.t.dt.hour, w=frame.t.dt.day_of_week, m=frame.t.dt.month)
    expected = smf.ols("cnt ~ C(w) + h + m", frame).fit().params
    for column in (frame.t, frame.t.astype(str) + "+09:00", frame.t.astype("M8[ms]").astype(int)):
        fit = fitted("cnt ~ C(weekday(t)) + hour(t) + month(t)", frame.assign(t=column)).fit()
        assert list(fit.coefficients.values()) == approx(list(expected))
    assert fit.terms[1].name == "C(weekday(t))[T.1]"


@pytest.mark.parametrize(
    "column",
    [
        *([1_800_057_600 * 10**power] for power in (0, 3, 6, 9)),
        *(
            [text]
            for text in (
                "2027-01-16",
                "2027/01/16 00:00",
                "2027-01-16T01:00:00+01:00",
                "1800057600",
            )
        ),
        [date(2027, 1, 16)],
        pl.Series(["2027-01-16T00:00:00.000Z"]),
        pl.Series([date(2027, 1, 16)]),
        pl.Series([datetime(2027, 1, 16, tzinfo=UTC)]).dt.convert_time_zone("Asia/Tokyo"),
        np.array(["2027-01-16"], "M8[D]"),
    ],
)
def test_spellings_of_a_time(column):
    assert times.seconds("t", column, {}).tolist() == [1_800_057_600]


def test_an_ambiguous_date_is_refused():
    with pytest.raises(LivefitError, match="t is not a time such as 2027-01-31"):
        Regression("y ~ hour(t)").learn_one({"t": "01/02/2027", "y": 1})


def test_lags_equal_shifted_columns(shared_data):
    frame = pd.read_csv(shared_data / "real/beijing-pm25.csv")
    model = fitted("pm2.5 ~ lag(pm2.5) + I(TEMP - lag(TEMP, 24))", frame)
    shifted = pd.DataFrame(
        {"y": frame["pm2.5"], "a": frame["pm2.5"].shift(), "b": frame.TEMP.diff(24)}
    )
    expected = smf.ols("y ~ a + b", shifted).fit().params
    assert list(model.fit().coefficients.values()) == approx(list(expected))
    forecast = expected @ [1, frame["pm2.5"].iloc[-1], -frame.TEMP.iloc[-24]]
    assert [model.predict_one({"TEMP": 0}).prediction for _ in range(2)] == approx([forecast] * 2)


def test_nested_fields():
    rows = [{"in": {"a": {"x": row["x"]}}, "y": row["y"]} for row in D]
    one_by_one = Regression("y ~ in.a.x", inference="classical")
    for row in rows:
        one_by_one.learn_one(row)
    assert one_by_one.to_bytes() == fitted("y ~ .", pl.DataFrame(rows)).to_bytes()
    assert one_by_one.fit().equation == "y = 2.2 + 0.6 in.a.x"


def test_missing_marks_and_valid_ranges():
    frame = {"x": [1, 2, 3, 4, 5, -200, 1], "k": list("aaaaaa?"), "y": [2, 4, 5, 4, 5, 1, 1]}
    options = {"missing": ["x=-200", "k=?", "-9999"], "valid": {"x": (0, None)}}
    model = fitted("y ~ x + C(k)", frame, **options)
    model.learn_one({"x": 1, "k": "a", "y": -9999})
    with pytest.raises(LivefitError, match="x is outside its valid range, 0 to inf"):
        Regression.from_bytes(model.to_bytes()).learn_one({"x": -1, "k": "a", "y": 1})
    assert model.fit().equation == "y = 2.2 + 0.6 x"


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame])
def test_marks_apply_to_text_times_and_levels(make):
    frame = {"x": ["1", "?", "1", "1"], "t": [0, 0, -9999, 0], "k": [1, 1, 1, 4], "y": [1, 2, 3, 4]}
    missing = {"x": ["?"], "t": [-9999], "k": [4.0]}
    model = Regression("y ~ x + C(hour(t)) + C(k)", missing=missing)
    assert model.predict_learn_many(make(frame))["status"][1:].to_list() == ["missing_feature"] * 3


def test_a_failed_call_keeps_neither_levels_nor_the_dot():
    model = Regression("y ~ . + C(k)", max_levels=2)
    with pytest.raises(LivefitError, match="name is text"):
        model.learn_one({"name": "a", "k": "p", "y": 1})
    model.learn_one({"k": "p", "y": 1})
    with pytest.raises(LivefitError, match="2 levels already"):
        model.learn_many({"k": ["q", "r"], "y": [1, 1]})
    model.learn_one(pd.Series({"k": "r", "y": 3}))
    assert model.fit().coefficients == {"Intercept": 1, "C(k)[T.r]": 2}


def test_predicting_needs_no_weight_or_time():
    model = Regression("y ~ x", weight="w", time="t", window="1h")
    model.learn_many(pl.DataFrame(D).with_columns(w=1, t=0))
    model.learn_one({"x": pd.NA, "y": 1, "w": 1, "t": np.datetime64("1970-01-01")})
    assert model.predict_one({"x": 6, "y": 0}).prediction == approx(5.8)


def test_no_prediction_from_too_few_rows():
    predictions = Regression("y ~ x", min_rows=4).predict_learn_many(pl.DataFrame(D))
    assert predictions["prediction"].to_list() == [None] * 4 + [approx(5.5)]
    assert predictions["status"].to_list() == ["undetermined"] * 4 + ["ok"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"half_life": "2 weeks"}, "half_life '2 weeks': should be rows"),
        ({"half_life": 0}, "should be rows"),
        ({"half_life": "2h"}, "name their field with --time"),
        ({"window": 2.5}, "whole number of rows"),
        ({"level": 95}, "level 95"),
        ({"valid": "x=9..1"}, "lower end first"),
        ({"valid": "xx=1..9"}, "did you mean 'x'"),
        ({"halflife": 1}, "no option halflife"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(LivefitError, match=message):
        Regression("y ~ x", **options)
