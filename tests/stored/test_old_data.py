"""Data that each format version wrote must keep opening. Never rewrite the samples.

Each folder has what its version stored after the first 200 rows of `rows.csv`: `models`, from
`replay --save`, and `state.json`, the state topic's keys and base64 values.
"""

import base64
import json
from pathlib import Path

import polars as pl
import pytest
from pytest import approx

from livefit import Regression

FOLDER = Path(__file__).parent
FORMULA = "y ~ x*C(mode) + lag(y)"
OPTIONS = {
    "time": "t",
    "weight": "w",
    "half_life": "40s",
    "window": 40,
    "compare": "river-sgd,river-bayes",
}
FLAGS = [FORMULA, "--key=k", *(f"--{name.replace('_', '-')}={v}" for name, v in OPTIONS.items())]

pytestmark = pytest.mark.parametrize("version", [str(v + 1) for v in range(1)])


def assert_fits(documents, rows=None):
    assert sorted(document["key"] for document in documents) == ["a", "b"]
    for document in documents:
        model = Regression(FORMULA, **OPTIONS)
        model.learn_many(pl.read_csv(FOLDER / "rows.csv")[:rows].filter(k=document["key"]))
        fit = model.fit()
        assert {t["name"]: t["estimate"] for t in document["terms"]} == approx(fit.coefficients)
        assert document["scores"]["lifetime"] == approx(fit.scores.lifetime.model_dump())
        for theirs, ours in zip(document["compared"], fit.compared, strict=True):
            assert theirs["coefficients"] == approx(ours.coefficients)


def test_saved_models(livefit, tmp_path, version):
    pl.read_csv(FOLDER / "rows.csv")[200:].write_csv(tmp_path / "rest.csv")
    load = ["--load", FOLDER / version / "models", "--json"]
    assert_fits(livefit("replay", tmp_path / "rest.csv", *FLAGS, *load).json)


def test_a_state_topic(stream, show, version):
    stream.create(suffix=".state", config={"cleanup.policy": "compact"})
    producer = stream.producer()
    for key, value in json.loads((FOLDER / version / "state.json").read_text()):
        producer.produce(stream.topic + ".state", value and base64.b64decode(value), key)
    producer.flush()
    assert_fits(show(), rows=200)
