"""Gross values: reported by default, and survived with Huber's loss."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from benchmarks import dirty_rows
from benchmarks.streams import STREAMS, stream
from livefit import Regression
from tests.support.answers import D


def line(rows=2000, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, rows))
    return pl.DataFrame({"x": 20 + 5 * x, "y": 1 + 2 * (20 + 5 * x) + noise})


def learnt(frame, formula="y ~ x", **options):
    (model := Regression(formula, **options)).learn_many(frame)
    return model.fit()


@pytest.mark.parametrize("row", [0, 2, 6, 1500])
@pytest.mark.parametrize("field", ["x", "y"])
def test_a_gross_value_is_learnt_and_named(field, row):
    frame = line()
    frame[row, field] = 1e9
    fit = learnt(frame)
    assert fit.n == 2000
    assert fit.outliers.model_dump() == (
        {"count": 1, "term": field, "value": 1e9, "row": row + 1, "marks": {}}
    )
    assert f"Outlier at row {row + 1:,} of those learnt: {field} is 1e+09" in str(fit)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_a_gross_value_among_constant_ones_is_named(loss):
    frame = line(100).with_columns(y=5.0)
    frame[50, "y"] = 1e9
    fit = learnt(frame, loss=loss)
    assert (fit.outliers.row, abs(fit.coefficients["x"]) < 0.01) == (51, loss == "huber")


def test_a_feature_whose_leverage_hides_its_error_is_named_and_survived():
    frame = line()
    frame[300, "x"] = 2500
    assert learnt(frame).outliers.row == 301
    assert learnt(frame, loss="huber").coefficients["x"] == approx(2, abs=0.02)


def test_rare_events_are_no_outliers():
    events = np.random.default_rng(1).random(50_000) < 0.02
    fit = learnt(line(50_000).with_columns(y=events))
    assert (fit.outliers.are_found, fit.drift.alarms) == (False, 0)


@pytest.mark.parametrize(("field", "mark"), [("x", -200), ("y", -200), ("y", 9999), ("x", -999.9)])
def test_a_value_that_recurs_like_a_mark_is_named_however_early_it_starts(field, mark):
    is_marked = pl.int_range(pl.len()) % 7 == 0
    frame = line().with_columns(pl.when(is_marked).then(mark).otherwise(field).alias(field))
    fit = learnt(frame)
    assert fit.outliers.marks == {field: mark}
    assert f"give --missing {field}={mark}" in str(fit)
    assert not learnt(frame, missing={field: mark}).outliers.are_found


def test_a_round_value_among_its_like_is_no_mark():
    frame = line(20_000).with_columns(x=(pl.col("x") * -10).round())
    assert (frame["x"] == -200).sum() > 100
    assert not learnt(frame).outliers.are_found


@pytest.mark.usefixtures("shared_data")
@pytest.mark.parametrize("name", ["hour.csv", "beijing-pm25.csv", "ggplot2 diamonds"])
def test_sound_real_streams_have_no_outliers(name):
    assert not learnt(stream(name), STREAMS[name]).outliers.are_found


@pytest.mark.parametrize("fault", dirty_rows.FAULTS)
def test_huber_s_loss_survives_a_fault(fault):
    assert max(dirty_rows.error_ratio(fault, seed, loss="huber") for seed in range(3)) < 1.05


@pytest.mark.parametrize("options", [{}, {"window": 1000}, {"half_life": 1000}])
@pytest.mark.parametrize("field", ["x", "y"])
def test_it_survives_a_gross_value_in_any_of_the_first_rows(field, options):
    for row in range(16):
        frame = line(300, row)
        frame[row, field] = 1e9
        fit = learnt(frame, loss="huber", **options)
        assert fit.coefficients["x"] == approx(2, abs=0.05)
        assert fit.scores.lifetime.mae < 1.2
        assert fit.outliers.count


def test_a_row_that_is_left_out_is_counted_and_not_scored():
    frame, model = line(), Regression("y ~ x", loss="huber")
    frame[1500, "y"] = 1e9
    published = model.predict_learn_many(frame)
    assert published.with_row_index().filter(learning="outlier")["index"].to_list() == [1500]
    assert published["upper"][1500] - published["lower"][1500] == approx(4, rel=0.2)
    assert (model.fit().n, model.fit().outliers.count) == (1999, 1)
    assert model.fit().scores.lifetime.mae == approx(0.8, rel=0.05)


def test_the_fit_is_least_squares_at_huber_s_weights():
    frame, model = line(500), Regression("y ~ x", loss="huber")
    model.learn_many(frame)
    before, usual = model.sums["n"], model.predict_one({"x": 20})
    model.learn_one({"x": 20, "y": usual.prediction + 8 * (usual.upper - usual.lower) / 2 / 1.965})
    assert model.sums["n"] - before == approx(2 / 8, rel=0.15)
    assert learnt(pl.DataFrame(D), loss="huber").equation == "y = 2.2 + 0.6 x"


@pytest.mark.parametrize("shift", [5, 50, 1e9])
def test_a_lasting_shift_is_learnt(shift):
    frame = line(3000).with_columns(y=pl.col("y") + shift * (pl.int_range(3000) >= 1000))
    fit = learnt(frame, loss="huber", window=500)
    assert fit.coefficients == approx({"Intercept": 1 + shift, "x": 2}, abs=0.5)
    assert fit.learnt >= 2980


def test_a_shift_in_one_group_is_learnt():
    group, is_late = pl.int_range(6000) % 10 == 0, pl.int_range(6000) >= 3000
    frame = line(6000).with_columns(y=pl.col("y") + 50 * (group & is_late), group=group)
    fit = learnt(frame, "y ~ x + group", loss="huber", window=2000)
    assert (fit.coefficients["group"], fit.learnt > 5970) == (approx(50, abs=0.5), True)


def test_a_shift_is_learnt_beside_a_feature_that_only_looks_like_a_mark():
    row = pl.int_range(3000)
    frame = line(3000).with_columns(y=pl.col("y") + 30 * (row >= 2000), u=row.clip(0, 999))
    assert learnt(frame, "y ~ x + u", loss="huber").learnt > 2980


def test_a_long_run_of_marks_is_no_shift():
    frame = line()
    frame[np.arange(1000, 1300), "y"] = -200
    assert learnt(frame, loss="huber").coefficients["x"] == approx(2, abs=0.02)


@pytest.mark.parametrize("first", [70, 1e9])
def test_a_level_whose_first_row_is_wrong_recovers(first):
    frame = line(6000).with_columns(
        rare=(pl.int_range(6000) % 20 == 0) & (pl.int_range(6000) >= 500)
    )
    frame[500, "y"] = first
    fit = learnt(frame, "y ~ x + C(rare)", loss="huber")
    assert fit.terms[2].estimate == approx(0, abs=0.5)
