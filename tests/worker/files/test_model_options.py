"""Model options and saved models, through `livefit replay`."""

import logging

import numpy as np
import polars as pl
import pytest
from pytest import approx

from livefit import Regression
from tests.support.answers import D, assert_fit_of_d
from tests.support.data import rough, sensors

FORMULA = "y ~ x*C(mode) + lag(y) + sin(hour(t))"
OPTIONS = {"time": "t", "weight": "w", "half_life": "40s", "window": 60, "ridge": 0.5, "level": 0.9}
FLAGS = [FORMULA, *(f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items())]


@pytest.mark.parametrize("kind", ["csv", "ndjson", "parquet"])
def test_each_key_gets_the_library_s_predictions(livefit, tmp_path, kind):
    frame = sensors()
    getattr(frame, f"write_{kind}")(tmp_path / "data")
    out = tmp_path / "out.parquet"
    assert livefit("replay", tmp_path / "data", *FLAGS, "--key", "k", "--out", out).status == 0
    for [key], rows in frame.group_by("k"):
        expected = Regression(FORMULA, **OPTIONS).predict_learn_many(rows)
        assert (
            pl.read_parquet(out).filter(key=key).select(expected.columns).rows() == expected.rows()
        )


def test_saving_and_loading_changes_no_bit(livefit, tmp_path):
    def replay(frame, *flags):
        frame.write_csv(tmp_path / "in.csv")
        out = ["--out", tmp_path / "out.parquet", "--json"]
        documents = livefit("replay", tmp_path / "in.csv", *FLAGS, "--key", "k", *out, *flags).json
        return pl.read_parquet(tmp_path / "out.parquet").drop("row").rows(), documents

    frame, saved = sensors(), tmp_path / "models"
    predictions, documents = replay(frame)
    replay(frame[:300], "--save", saved)
    replay(frame[300:400], "--load", saved, "--save", saved)
    assert replay(frame[400:], "--load", saved) == (predictions[400:], documents)


def test_a_saved_model_predicts_opens_in_the_library_and_refuses_another_formula(livefit, tmp_path):
    data, saved = tmp_path / "d.csv", tmp_path / "model"
    pl.DataFrame(D).write_csv(data)
    livefit("replay", data, "y ~ x", "--save", saved)
    assert Regression.from_bytes(saved.read_bytes()).fit().equation == "y = 2.2 + 0.6 x"

    data.write_text("x\n6\n")
    livefit("replay", data, "y ~ x", "--load", saved, "--out", tmp_path / "o.csv")
    assert pl.read_csv(tmp_path / "o.csv")["prediction"].to_list() == approx([5.8])
    assert (
        livefit("replay", data, "y ~ x", "--load", saved, "--expire-keys=7d", "--time=x").status
        == 0
    )
    for flags, message in [
        (["--window=3"], "window None, not '3'"),
        (["--key=x"], "without --key"),
    ]:
        assert message in livefit("replay", data, "y ~ x", "--load", saved, *flags).error


@pytest.mark.parametrize("kind", ["ndjson", "parquet"])
@pytest.mark.parametrize("formula", ["out.y ~ in.a.x", "out.y ~ ."])
def test_nested_fields(livefit, tmp_path, kind, formula):
    rows = [{"in": {"a": {"x": row["x"]}}, "out": {"y": row["y"]}} for row in D]
    getattr(pl.DataFrame(rows), f"write_{kind}")(tmp_path / "data")
    assert_fit_of_d(livefit("replay", tmp_path / "data", formula, "--json").json)


def test_marks_ranges_and_domains(livefit, tmp_path):
    rows = [*D, {"x": -200, "y": 1}, {"x": 1, "y": -9999}, {"x": 61, "y": 1}, {"x": -1, "y": 1}]
    pl.DataFrame(rows).write_csv(tmp_path / "d.csv")
    flags = ["--missing", "x=-200", "--missing", "-9999", "--valid", "x=-40..60", "--json"]
    finished = livefit("replay", tmp_path / "d.csv", "y ~ sqrt(x ** 3 / x * x / abs(x))", *flags)
    assert_fit_of_d(finished.json)
    assert "1 without a target, 1 missing a feature, 2 rejected" in finished.err
    assert "x is outside its valid range, -40 to 60 (row 8)" in finished.err
    assert "outside a function's domain, or overflows (row 9)" in finished.err


def test_drift_and_wild_times_reach_the_log_and_the_summary(livefit, tmp_path, caplog):
    x, y = np.random.default_rng(0).normal(size=(2, 1200))
    keys, t = np.tile(["steady", "shifty"], 600), np.arange(1200.0)
    y[1001::2] += 3
    t[500] = 1e9
    pl.DataFrame({"k": keys, "x": x, "y": y, "t": t}).write_csv(tmp_path / "d.csv")
    with caplog.at_level(logging.WARNING):
        flags = ["--key", "k", "--time", "t", "--half-life", "1h"]
        out = livefit("replay", tmp_path / "d.csv", "y ~ x", *flags).out
    assert caplog.messages == [
        "model steady met a wild timestamp, and leaves its rows out",
        "drift in model shifty at row 1014 (1970-01-01T00:16:53Z): "
        "actual values have lately run above the predictions",
    ]
    assert "1,199 learnt, 1 with a wild time" in out
    assert out.count("Drift:") == 1


def test_a_replay_that_meets_the_memory_bound_stops(livefit, tmp_path):
    pl.DataFrame({"k": range(5000), "x": 1, "y": 2}).write_csv(tmp_path / "d.csv")
    error = livefit("replay", tmp_path / "d.csv", "y ~ x", "--key=k", "--max-memory=1MB").error
    assert "needs a new key, and the models may take only 1 MB: raise --max-memory" in error


def test_a_gross_value_is_logged_with_its_row_in_the_file(livefit, tmp_path, caplog):
    frame = rough(600).with_columns(pl.col("y").clip(-9, 9))
    frame[400, "y"] = 1e9
    frame.write_csv(tmp_path / "d.csv")
    with caplog.at_level(logging.WARNING):
        plain = livefit("replay", tmp_path / "d.csv", "y ~ x", "--key=k", "--covariance").out
    assert f"outlier in model {frame['k'][400]} at row 401: y is 1e+09" in caplog.text
    assert ("Outlier at row" in plain, plain.count("covariance")) == (True, 3)
    robust = livefit("replay", tmp_path / "d.csv", "y ~ x", "--loss=huber").out
    assert "599 learnt, 1 left out as outliers" in robust


def test_a_pool_needs_keys_and_is_saved_for_the_library(livefit, tmp_path):
    rough(600).write_csv(file := tmp_path / "d.csv")
    assert "name their field with --key" in livefit("replay", file, "y ~ x", "--pool=5").error
    livefit("replay", file, "y ~ x", "--pool=5", "--key=k", "--save", tmp_path / "m")
    (model := Regression("y ~ x", key="k", pool=5)).learn_many(rough(600))
    saved = Regression.from_bytes((tmp_path / "m").read_bytes())
    assert saved.predict_one({"k": "new", "x": 1}) == model.predict_one({"k": "new", "x": 1})
    assert saved.fits() == model.fits()
