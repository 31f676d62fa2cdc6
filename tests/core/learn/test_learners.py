"""One contract for every learner; then river's against river itself."""

import itertools
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from pytest import approx
from river import checks, evaluate, linear_model, metrics, optim, preprocessing

from livefit import LivefitError, Regression
from livefit.river import ExactRegressor
from tests.support.data import read_real, sensors

every_learner = pytest.mark.parametrize("learner", ["exact", "river-sgd", "river-bayes"])


@every_learner
def test_it_finds_the_coefficients_in_the_data_s_own_units(learner):
    random = np.random.default_rng(0)
    a, b, k = (
        random.normal(5, 3, 6000),
        random.normal(0, 0.2, 6000),
        random.choice(list("qpr"), 6000),
    )
    y = 7 + 2 * a - 10 * b + 3 * (k == "q") - a * (k == "r") + random.normal(0, 0.01, 6000)
    model = Regression("y ~ a*C(k) + b", learner=learner)
    model.learn_many({"a": a, "b": b, "k": k, "y": y})
    expected = {"Intercept": 7, "a": 2, "C(k)[T.q]": 3, "C(k)[T.r]": 0, "a:C(k)[T.q]": 0}
    assert model.fit().coefficients == approx(expected | {"a:C(k)[T.r]": -1, "b": -10}, abs=0.06)
    assert model.fit().learner == learner


@every_learner
def test_its_coefficients_are_those_that_predict(learner):
    model = Regression("y ~ x + C(mode)", learner=learner)
    model.learn_many(sensors())
    b = model.fit().coefficients
    expected = b["Intercept"] + 3 * b["x"] + b["C(mode)[T.2]"]
    assert model.predict_one({"x": 3, "mode": 2}).prediction == approx(expected)


@every_learner
def test_it_predicts_before_it_learns_and_predicting_changes_nothing(learner):
    frame, model = sensors(100), Regression("y ~ x", learner=learner)
    expected = Regression("y ~ x", learner=learner).predict_learn_many(frame)["prediction"]
    assert expected[0] is None
    for row, prediction in zip(frame.to_dicts(), expected, strict=True):
        before = model.to_bytes()
        assert model.predict_one(row).prediction == prediction
        assert model.to_bytes() == before or not model.fit().n
        model.learn_one(row)


@every_learner
def test_batch_sizes_and_restoring_change_no_bit(learner):
    whole, resumed = (Regression("y ~ x*C(mode)", learner=learner, weight="w") for _ in range(2))
    frame, predictions = sensors(), []
    expected = whole.predict_learn_many(frame)
    for start, end in itertools.pairwise([0, 1, 2, 50, 290, 310, 599, 600]):
        predictions.append(resumed.predict_learn_many(frame[start:end]))
        resumed = Regression.from_bytes(resumed.to_bytes())
    assert pl.concat(predictions).rows() == expected.rows()
    assert resumed.fit() == whole.fit()


@every_learner
def test_a_row_that_lacks_a_feature_or_a_target_is_not_learnt(learner):
    model = Regression("y ~ x", learner=learner)
    model.learn_many(sensors(50))
    before = model.fit()
    statuses = model.predict_learn_many({"x": [None, 1], "y": [1, None]})["status"]
    assert (statuses.to_list(), model.fit()) == (["missing_feature", "ok"], before)


def test_scores_equal_river_s_progressive_validation(shared_data):
    frame = read_real(shared_data, "winequality-white.csv").unique(maintain_order=True)
    settings = {"lr": 0.003, "l2": 0.01, "intercept_lr": 0.02, "alpha": 2, "beta": 3}
    model = Regression("quality ~ .", compare="river-sgd,river-bayes", river=settings)
    published = model.predict_learn_many(frame)
    rows = [(row, row.pop("quality")) for row in frame.to_dicts()]
    first_scored = published["status"].eq("ok").arg_max()
    assert (published["status"][first_scored:] == "ok").all()

    sgd = linear_model.LinearRegression(optim.SGD(0.003), l2=0.01, intercept_lr=0.02)
    theirs = {
        "river-sgd": (preprocessing.StandardScaler() | sgd, rows),
        "river-bayes": (
            linear_model.BayesianLinearRegression(2, 3),
            [({"1": 1} | x, y) for x, y in rows],
        ),
    }
    for name, (river_model, stream) in theirs.items():
        for x, y in stream[:first_scored]:
            river_model.learn_one(x, y)
        measures = metrics.MAE() + metrics.RMSE() + metrics.R2()
        expected = evaluate.progressive_val_score(stream[first_scored:], river_model, measures)
        ours = model.fit().learners[name].scores.lifetime
        assert [ours.mae, ours.rmse, ours.r_squared] == approx(expected.get(), rel=1e-9)


@pytest.mark.parametrize("rate", [5, 1e300])
def test_a_river_model_that_diverges_is_flagged_and_the_exact_one_is_untouched(rate):
    alone, model = Regression("y ~ x"), Regression("y ~ x", compare="river-sgd", river={"lr": rate})
    expected, published = alone.predict_learn_many(sensors()), model.predict_learn_many(sensors())
    fit = Regression.from_bytes(model.to_bytes()).fit()
    assert published.drop("river_sgd").rows() == expected.rows()
    assert (fit.terms, fit.compared[0].diverged) == (alone.fit().terms, True)
    assert "river-sgd has diverged" in str(fit)
    assert "NaN" not in fit.model_dump_json()


def test_when_river_publishes_the_exact_model_stands_beside_it():
    compared, publishing = (
        Regression("y ~ x", compare="river-sgd"),
        Regression("y ~ x", learner="river-sgd"),
    )
    a, b = compared.predict_learn_many(sensors()), publishing.predict_learn_many(sensors())
    assert a.select("prediction", "river_sgd").rows() == b.select("exact", "prediction").rows()
    assert publishing.fit().learners["exact"].coefficients == compared.fit().coefficients
    assert b["lower"].is_null().all()


@pytest.mark.parametrize(
    "options", [{"compare": "sgd"}, {"river": "rate=1"}, {"river": {"alpha": 0}}]
)
def test_bad_options(options):
    with pytest.raises(LivefitError, match="should"):
        Regression("y ~ x", **options)


def test_river_is_not_imported_unless_it_runs(tmp_path):
    (tmp_path / "d.csv").write_text("x,y\n1,2\n")
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "livefit_worker",
        "replay",
        tmp_path / "d.csv",
        "y~x",
    ]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "numba" in imported
    assert " river" not in imported


@pytest.mark.parametrize("options", [{}, {"window": 50, "half_life": 20, "ridge": 1.0}])
def test_the_regressor_passes_river_s_checks(options):
    checks.check_estimator(ExactRegressor(**options))


@pytest.mark.parametrize("window", [None, 150])
def test_the_regressor_takes_late_features_as_zeros_before(window):
    table = np.random.default_rng(0).normal(size=(200, 4))
    table[:120, 2] = 0
    model = ExactRegressor(window=window)
    for a, b, late, y in table:
        model.learn_one({"a": a, 7: b} | ({"late": late} if late else {}), y)
    kept = table[-(window or 0) :]
    *slopes, intercept = np.linalg.lstsq(np.c_[kept[:, :3], np.ones(len(kept))], kept[:, 3])[0]
    assert model.weights == approx(dict(zip(["a", 7, "late"], slopes, strict=True)))
    assert (model.intercept, model.predict_one({})) == approx((intercept, intercept))
