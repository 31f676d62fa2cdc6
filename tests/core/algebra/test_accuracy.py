"""Against NIST's certified values, statsmodels and exact fractions."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import stats

from benchmarks.nist import PROBLEMS, correct_digits, formula_of
from livefit import Regression
from tests.support.answers import exact_fit
from tests.support.data import REAL_FILES, read_real


@pytest.mark.parametrize("name", PROBLEMS)
def test_nist(shared_data, name):
    certified = json.loads((shared_data / "nist/certified.json").read_text())[name]
    model = Regression(formula_of(certified))
    model.learn_many(pl.read_csv(shared_data / f"nist/{name}.csv", infer_schema=False))
    fit = model.fit()

    assert correct_digits([t.estimate for t in fit.terms], certified["coefficients"]) >= 13
    errors = [term.std_error for term in fit.terms]
    if name in ("Wampler1", "Wampler2"):
        assert max(errors) < 1e-12
    else:
        assert correct_digits(errors, certified["std_errors"]) >= 12
        assert correct_digits([fit.residual_sd], [certified["residual_sd"]]) >= 12
    assert correct_digits([fit.r_squared], [certified["r_squared"]]) >= 12


@pytest.mark.parametrize("name", REAL_FILES)
def test_predictions_equal_a_batch_fit_of_the_earlier_rows(shared_data, name):
    frame = read_real(shared_data, name)
    predictions = Regression(f"`{frame.columns[-1]}` ~ .").predict_learn_many(frame)
    table = frame.to_numpy().astype(float)
    x, y = sm.add_constant(table[:, :-1], has_constant="add"), table[:, -1]
    labelled = ~np.isnan(y)
    sample = [*range(200), *np.random.default_rng(0).integers(200, len(y), 100).tolist()]
    ok = [row for row in sample if predictions["status"][row] == "ok"]
    assert len(ok) > 250

    for row in ok:
        earlier = labelled[:row]
        centre = np.append(0, x[:row][earlier, 1:].mean(axis=0))
        batch = np.linalg.lstsq(x[:row][earlier] - centre, y[:row][earlier], rcond=1e-11)[0]
        error = predictions["prediction"][row] - (x[row] - centre) @ batch
        assert abs(error) < 1e-8 * np.nanstd(y), row
        assert predictions["n"][row] == earlier.sum()


@pytest.mark.parametrize("intercept", [True, False])
def test_inference_equals_statsmodels(shared_data, intercept):
    frame = read_real(shared_data, "winequality-white.csv")
    model = Regression("quality ~ ." if intercept else "quality ~ . - 1", inference="classical")
    model.learn_many(frame)
    x = frame.drop("quality").to_numpy()
    x = sm.add_constant(x) if intercept else x
    theirs, ours = sm.OLS(frame["quality"].to_numpy(), x).fit(method="qr"), model.fit()

    figures = [[t.estimate, t.std_error, t.t, t.p_value, t.lower, t.upper] for t in ours.terms]
    expected = [theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, *theirs.conf_int().T]
    np.testing.assert_allclose(figures, np.transpose(expected), rtol=1e-6)
    assert (ours.r_squared, ours.residual_sd**2) == approx((theirs.rsquared, theirs.scale))
    assert ours.dof == theirs.df_resid
    np.testing.assert_allclose(
        model.predict_many(frame).select("lower", "upper"),
        theirs.get_prediction(x).conf_int(obs=True),
        rtol=1e-8,
    )


@pytest.mark.parametrize("seed", range(20))
def test_coefficients_equal_exact_fractions(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(40, 4)) * 10.0 ** random.integers(-8, 8, 4)
    x += x.std(axis=0) * 10.0 ** random.integers(0, 7, 4)
    y = random.normal(size=40)
    model = Regression("y ~ a + b + c + d")
    model.learn_many(dict(zip("abcd", x.T, strict=True)) | {"y": y})
    expected = exact_fit(sm.add_constant(x).tolist(), y.tolist())
    np.testing.assert_allclose(list(model.fit().coefficients.values()), expected, rtol=1e-14)


def test_columns_that_are_collinear_but_for_rounding_are_left_out():
    random = np.random.default_rng(0)
    rows = 300_000
    celsius, start = random.normal(15, 8, rows), 1.7e9 + random.uniform(0, 1e6, rows)
    duration = random.uniform(0, 100, rows)
    frame = {
        "celsius": celsius,
        "fahrenheit": celsius * 1.8 + 32,
        "constant": np.full(rows, 0.1),
        "start": start,
        "end": start + duration,
        "duration": duration,
        "y": random.normal(size=rows),
    }
    model = Regression("y ~ .")
    statuses = model.predict_learn_many(frame)["status"]
    left_out = [name for name, value in model.fit().coefficients.items() if value is None]
    assert left_out == ["fahrenheit", "constant", "duration"]
    assert (statuses[4:] == "ok").all()


def test_predictions_recover_from_a_nearly_singular_start():
    random = np.random.default_rng(0)
    x, y = random.normal(size=60), random.normal(size=60)
    x[:9] = 1 + 1e-10 * x[:9]
    predictions = Regression("y ~ x").predict_learn_many({"x": x, "y": y})["prediction"]
    for row in range(10, 60):
        intercept, slope = exact_fit([[1, value] for value in x[:row]], y[:row].tolist())
        assert predictions[row] == approx(intercept + slope * x[row], abs=1e-12)


@pytest.mark.parametrize("level", [0.5, 0.95, 0.9999])
def test_the_t_quantile_series(level):
    y, model = (
        np.random.default_rng(0).normal(size=3000),
        Regression("y ~ 1", level=level, inference="classical"),
    )
    rows = model.predict_learn_many({"y": y})[2:]
    deviations = (rows["actual"] - rows["prediction"]) / rows["z_score"]
    quantiles = (rows["upper"] - rows["prediction"]) / deviations
    np.testing.assert_allclose(quantiles, stats.t.ppf((1 + level) / 2, rows["n"] - 1), rtol=1e-9)
