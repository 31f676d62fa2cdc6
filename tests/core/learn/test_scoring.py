import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats

from benchmarks import drift
from benchmarks.streams import STREAMS, stream
from livefit import Regression
from tests.support.data import read_real


def test_scores_are_those_of_the_published_predictions(shared_data):
    model = Regression("cnt ~ temp + hum + C(hr)")
    published = model.predict_learn_many(read_real(shared_data, "hour.csv"))
    running_mean = (pl.col("actual").cum_sum() / pl.int_range(1, pl.len() + 1)).shift()
    ok = published.with_columns(mean=running_mean).filter(status="ok")
    actual, error = ok["actual"].to_numpy(), (ok["actual"] - ok["prediction"]).to_numpy()
    baseline, covered = (
        actual - ok["mean"].to_numpy(),
        ok["actual"].is_between(ok["lower"], ok["upper"]),
    )
    has_interval, scores = covered.is_not_null().to_numpy(), model.fit().scores

    fading = 0.5 ** (np.arange(len(ok))[::-1] / 100)
    for score, w in ((scores.lifetime, np.ones(len(ok))), (scores.recent, fading)):
        mse = np.average(error**2, weights=w)
        assert score.model_dump() == approx(
            {
                "rows": w.sum(),
                "mae": np.average(abs(error), weights=w),
                "rmse": mse**0.5,
                "r_squared": 1 - mse / np.cov(actual, aweights=w, ddof=0),
                "coverage": np.average(covered.drop_nulls().to_numpy(), weights=w[has_interval]),
                "baseline_mae": np.average(abs(baseline), weights=w),
                "baseline_rmse": np.average(baseline**2, weights=w) ** 0.5,
            }
        )
    assert "autocorrelated" in str(model.fit())


def test_the_z_score_is_the_error_in_standard_deviations_of_the_prediction():
    frame = {"x": [1, 2, 3, 4, 5, 6, 6], "y": [2, 4, 5, 4, 5, 9.924922, None]}
    z_scores = Regression("y ~ x").predict_learn_many(frame)["z_score"]
    assert z_scores[5:].to_list() == [approx(stats.t.ppf(0.975, 3)), None]


def test_scores_of_added_models_are_of_all_their_predictions():
    x, y = np.random.default_rng(0).normal(size=(2, 2, 100))
    a, b = Regression("y ~ x"), Regression("y ~ x")
    published = [m.predict_learn_many({"x": x[i], "y": y[i] + 5 * i}) for i, m in enumerate((a, b))]
    ok = pl.concat(published).filter(status="ok")
    expected = 1 - ((ok["actual"] - ok["prediction"]) ** 2).mean() / ok["actual"].var(ddof=0)
    assert (a + b).fit().scores.lifetime.r_squared == approx(expected)


@pytest.mark.parametrize("noise", drift.NOISES)
def test_false_alarms_are_rare(noise):
    assert drift.false_alarm_rate(noise, keys=4, rows=100_000) < 1


def test_rounding_in_a_perfect_fit_is_not_drift():
    a, b = np.random.default_rng(0).uniform(0, 500, (2, 20_000)).round(2)
    model = Regression("y ~ a + b")
    model.learn_many({"a": a, "b": b, "y": (a + b).round(2)})
    assert (model.fit().drift.alarms, model.fit().notes) == (0, [])
    assert model.fit().scores.lifetime.coverage > 0.999


def test_a_one_sigma_shift_is_found_soon():
    assert drift.delays(300).mean() < 50


def test_a_change_of_one_slope_is_found_and_named():
    assert (drift.delays(200, of_slope=True) <= 100).mean() >= 0.95


@pytest.mark.parametrize(("of_slope", "term"), [(True, "x"), (False, "Intercept")])
def test_a_positive_feature_is_blamed_only_for_its_own_change(of_slope, term):
    random, model = np.random.default_rng(0), Regression("y ~ x")
    x, y = random.exponential(size=1500), random.normal(size=1500)
    y[1000:] += x[1000:] if of_slope else 3
    model.learn_many({"x": x, "y": y})
    assert (model.fit().drift.term, model.fit().drift.alarms) == (term, 1)


def test_a_beta_that_flips_is_named_with_its_row_and_time():
    market, other, noise = np.random.default_rng(0).normal(size=(3, 1060))
    frame = {"t": 1.8e9 + np.arange(1060), "mode": np.arange(1060) % 2 + 1, "market": market}
    model = Regression("y ~ C(mode) + other + market", time="t")
    model.learn_many(frame | {"other": other, "y": noise + market * np.repeat([1, -1], [1000, 60])})
    model.learn_one({"t": 1.9e9, "mode": 0, "other": 0, "market": 0, "y": 0})  # columns move up
    found = model.fit().drift
    assert (found.active, found.term, found.direction) == (True, "market", "low")
    assert 1000 < found.row < 1060
    assert np.datetime64(found.time[:-1]) == np.datetime64(1_800_000_000 + found.row - 1, "s")
    assert "the coefficient of market has lately fallen" in str(model.fit())


@pytest.mark.usefixtures("shared_data")
def test_a_bias_that_lasts_for_months_keeps_the_alarm_raised():
    assert drift.active_share(stream("hour.csv", 16_000), STREAMS["hour.csv"], 10_800) == 1


def test_an_alarm_is_raised_in_the_document_and_clears():
    x, y = np.random.default_rng(0).normal(size=(2, 3000))
    y[500:] -= 2
    model = Regression("y ~ x", half_life=100)
    model.learn_many({"x": x[:500], "y": y[:500]})
    assert (model.fit().drift.alarms, model.fit().notes) == (0, [])
    model.learn_many({"x": x[500:550], "y": y[500:550]})
    assert (model.fit().drift.active, model.fit().drift.direction) == (True, "low")
    assert "Drift: actual values have lately run below" in str(model.fit())
    model.learn_many({"x": x[550:], "y": y[550:]})
    assert (model.fit().drift.active, model.fit().drift.alarms) == (False, 1)
