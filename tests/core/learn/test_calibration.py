"""Prediction intervals on noise that is not the textbook's, and on noise that is."""

import itertools

import numpy as np
import polars as pl
import pytest
from pytest import approx

from benchmarks import uncertainty
from benchmarks.streams import STREAMS, stream
from livefit import Regression
from livefit.results import Prediction
from tests.support.data import rough
from tests.support.marks import sampled


@pytest.mark.usefixtures("shared_data")
@pytest.mark.parametrize("name", sampled(STREAMS, 4))
def test_intervals_hold_on_a_real_stream(name):
    ours, classical = uncertainty.on_stream(name)
    assert 0.94 <= ours.overall <= 0.96
    assert min(ours.worst_stretch, ours.worst_fifth) >= 0.9
    assert ours.score <= 1.02 * classical.score


@pytest.mark.usefixtures("shared_data")
@pytest.mark.parametrize(
    "options", [{"level": 0.8}, {"level": 0.99}, {"half_life": 200}, {"window": 500}]
)
def test_other_levels_and_forgetting_hold_alike(options):
    level = options.get("level", 0.95)
    ours, classical = uncertainty.on_stream("hour.csv", **options)
    assert ours.overall == approx(level, abs=(1 - level) / 5)
    assert ours.score < 0.85 * classical.score


def test_textbook_noise_gets_the_textbook_s_figures():
    random = np.random.default_rng(0)
    (x, noise), w = random.normal(size=(2, 40_000)), random.uniform(0.2, 5, 40_000)
    frame = {"k": np.arange(40_000) % 20, "x": x, "w": w, "y": x + noise / w**0.5}
    ours, classical = (
        Regression("y ~ x", key="k", weight="w", inference=kind)
        for kind in ("calibrated", "classical")
    )
    assert ours.predict_learn_many(frame).equals(classical.predict_learn_many(frame))
    assert ours.fits() == classical.fits()
    assert {(fit.inference, fit.intervals) for fit in ours.fits()} == {("classical", "classical")}


def test_calibration_changes_no_coefficient_or_prediction():
    ours, classical = Regression("y ~ x"), Regression("y ~ x", inference="classical")
    a, b = (model.predict_learn_many(rough(2000)) for model in (ours, classical))
    assert a.drop("lower", "upper").equals(b.drop("lower", "upper"))
    assert ours.fit().coefficients == classical.fit().coefficients
    assert (ours.fit().intervals, classical.fit().intervals) == ("calibrated", "classical")
    assert a["prediction"].is_between(a["lower"], a["upper"]).all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "huber", "weight": "w"},
        {"time": "t", "half_life": "5m", "loss": "huber"},
        {"key": "k", "pool": 10},
        {"key": "k", "pool": 3, "half_life": 50, "loss": "huber"},
        {"key": "k", "pool": 3, "time": "t", "window": "10m"},
    ],
    ids=str,
)
def test_batch_sizes_and_restoring_change_no_bit(options):
    frame, formula = rough(2000), "y ~ x + C(mode)"
    whole, resumed = Regression(formula, **options), Regression(formula, **options)
    expected, found = whole.predict_learn_many(frame), []
    cuts = [0, 1, 2, 7, *sorted(np.random.default_rng(0).integers(8, 2000, 8)), 2000]
    for start, end in itertools.pairwise(cuts):
        resumed.predict_many(frame[:50])
        found.append(resumed.predict_learn_many(frame[start:end]))
        resumed = Regression.from_bytes(resumed.to_bytes())
    assert pl.concat(found).rows() == expected.rows()
    assert resumed.fits() == whole.fits()
    assert "calibrated" in {fit.intervals for fit in whole.fits()}


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_single_rows_are_calibrated_as_frames_are(loss):
    frame, model = rough(1000), Regression("y ~ x", loss=loss)
    expected = Regression("y ~ x", loss=loss).predict_learn_many(frame)
    for row, prediction in zip(
        frame.select("x", "y").to_dicts(), expected.select(Prediction._fields).rows(), strict=True
    ):
        assert model.predict_one(row) == prediction
        model.learn_one(row)


def test_an_absurd_prediction_is_extrapolated_and_not_scored():
    model = Regression("y ~ x")
    published = model.predict_learn_many({"x": [1.28, 1.29, 12, 5], "y": [20, 9, 30, 18]})
    assert published.select("prediction", "status").row(2) == (approx(-11_772), "extrapolated")
    assert published["status"][3] == "ok"
    assert model.fit().scores.lifetime.mae == abs(18 - published["prediction"][3])


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"half_life": 1e9}])
def test_leverage_decides_what_is_extrapolated(options):
    x, y = np.random.default_rng(0).normal(size=(2, 50))
    (model := Regression("y ~ x", **options)).learn_many({"x": x, "y": y, "w": [1e6] * 50})
    edge = x.mean() + ((10 - 1 / 50) * 50 * x.var()) ** 0.5
    inside, outside = (model.predict_one({"x": edge + step, "w": 1}) for step in (-0.01, 0.01))
    assert (inside.status, outside.status) == ("ok", "extrapolated")
    assert outside.lower < outside.prediction < outside.upper


@pytest.mark.usefixtures("shared_data")
def test_a_gross_value_does_not_cost_the_later_intervals_their_level():
    frame = stream("winequality-white.csv").cast(float)
    frame[1000, "quality"] = 1e9
    found = uncertainty.coverage(Regression("quality ~ .").predict_learn_many(frame)[2000:])
    assert found.overall == approx(0.95, abs=0.015)
