"""Standard errors that hold for any noise."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from pytest import approx

from benchmarks import uncertainty
from benchmarks.streams import UCI
from livefit import Regression
from livefit.engine import Engine
from livefit.options import Options
from tests.support.data import rough
from tests.support.marks import sampled


def errors(fit):
    return [term.std_error for term in fit.terms]


def matrix(fit):
    return np.array([list(row.values()) for row in fit.covariance.values()])


@pytest.mark.parametrize("noise", uncertainty.NOISES)
def test_a_slope_s_interval_holds(noise):
    assert uncertainty.slope_coverage(noise, rows=500, runs=600) >= 0.88
    assert 0.92 <= uncertainty.slope_coverage(noise, rows=5000, runs=300) <= 0.98


@pytest.mark.parametrize("options", [{"half_life": 300}, {"window": 1000}])
def test_it_holds_under_forgetting(options):
    assert 0.9 <= uncertainty.slope_coverage("AR(1) 0.9, x too", 2500, 300, **options) <= 0.98


@pytest.mark.usefixtures("shared_data")
@pytest.mark.parametrize("name", sampled(reversed(UCI), 3))
def test_real_files_are_near_statsmodels_hac(name):
    found = uncertainty.beside_statsmodels(name)
    assert 0.7 < (found["livefit"] / found["HAC n/8"]).median() < 1.5


def test_a_window_s_covariance_is_statsmodels_for_eight_clusters():
    frame, model = rough(2000), Regression("y ~ x", window=800, weight="w")
    model.learn_many(frame)
    x, y, w = frame[-800:].select("x", "y", "w").to_numpy().T
    clusters = {"groups": np.arange(800) // 100, "use_correction": False}
    theirs = sm.WLS(y, sm.add_constant(x), w).fit(cov_type="cluster", cov_kwds=clusters)
    fit = model.fit(covariance=True)
    assert fit.inference == "calibrated"
    assert matrix(fit) == approx(theirs.cov_params() * 8 / 7)
    assert fit.terms[1].upper - fit.terms[1].estimate == approx(2.364624 * fit.terms[1].std_error)


def test_the_classical_covariance_is_statsmodels_and_is_given_only_on_request():
    frame, model = rough(300), Regression("y ~ x + I(2 * x) + C(mode)", inference="classical")
    model.learn_many(frame)
    theirs = sm.OLS.from_formula("y ~ x + C(mode)", frame.to_pandas()).fit().cov_params()
    ours = model.fit(covariance=True).covariance
    assert ours == {name: approx(row) for name, row in theirs.to_dict().items()}
    assert "covariance" not in model.fit().model_dump()


def test_a_large_offset_and_scale_cost_the_sandwich_no_digits():
    frame, plain, far = rough(3000), Regression("y ~ x"), Regression("y ~ x")
    plain.learn_many(frame)
    far.learn_many(frame.with_columns(x=pl.col("x") + 1.7e9, y=pl.col("y") * 1e80))
    assert far.fit().inference == "calibrated"
    assert errors(far.fit())[1] == approx(1e80 * errors(plain.fit())[1], rel=1e-3)


def test_a_model_that_was_stored_without_blocks_soon_has_them():
    frame, model = rough(6000), Regression("y ~ x")
    model.learn_many(frame[:5000])
    arrays = model._engine.store.arrays
    arrays.blocks[:] = arrays.statistics["blocks"] = 0
    model.learn_many(frame[5000:5020])
    assert model.fit().inference == "classical"
    model.learn_many(frame[5020:])
    assert model.fit().inference == "calibrated"


def test_a_rare_level_is_never_surer_than_in_the_textbook():
    frame = rough(3000).with_columns(rare=pl.int_range(3000).is_in([500, 2900]))
    ours, classical = Regression("y ~ C(rare)"), Regression("y ~ C(rare)", inference="classical")
    for model in (ours, classical):
        model.learn_many(frame)
    assert ours.fit().inference == "calibrated"
    assert errors(ours.fit())[1] >= errors(classical.fit())[1]


@pytest.mark.parametrize("options", [{}, {"time": "t", "half_life": "20m"}])
def test_shards_give_what_one_partition_does(options):
    frame, random = rough(3000), np.random.default_rng(0)
    one, engine = Regression("y ~ x", **options), Engine(Options(formula="y ~ x", **options))
    expected = one.predict_learn_many(frame)["upper"].to_numpy()
    steps = [
        engine.step(piece, len(piece), partition=int(random.integers(8)))
        for piece in frame.iter_slices(5)
    ]
    np.testing.assert_allclose(np.hstack([step.results[2] for step in steps]), expected, rtol=1e-5)
    [fit] = engine.fits([None])
    assert (fit.inference, errors(fit)) == ("calibrated", approx(errors(one.fit())))
    assert fit.drift.alarms == one.fit().drift.alarms
