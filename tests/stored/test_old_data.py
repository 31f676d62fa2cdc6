"""Data that each format version wrote must keep opening. Never rewrite the samples.

Each folder has what its version stored after the first 200 rows of `rows.csv`: `models`, from
`replay --save`, and `state.json`, the state topic's keys and base64 values. From version 2
there are also `recording.parquet`, and `join.json`, the state of a join part of the way through D.
`killed*.json` are of a pipeline without a window that was killed with its shards at row 170.
`held-by-*` are models that held back the first row of D, which came a day after three others.
`3/calibrated` has every later field: pooled models with Huber's loss, after 1,000 rows of `rough`.
"""

import base64
import json
from pathlib import Path

import polars as pl
import pytest
from pytest import approx

from livefit import Regression
from livefit.envelope import FORMAT_VERSION, seal, unseal
from tests.support.answers import D, assert_fit_of_d
from tests.support.data import rough
from tests.support.streams import COMPACTED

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


def since(first):
    return pytest.mark.parametrize("version", list(map(str, range(first, FORMAT_VERSION + 1))))


def assert_fits(documents, rows=None, options=OPTIONS, stored=200):
    """The `stored` rows were scored even if they were extrapolated."""
    assert sorted(document["key"] for document in documents) == ["a", "b"]
    for document in documents:
        model = Regression(FORMULA, **options)
        frame = pl.read_csv(FOLDER / "rows.csv").with_row_index()[:rows].filter(k=document["key"])
        published = model.predict_learn_many(frame)
        was_scored = (published["status"] == "extrapolated") & (frame["index"] < stored)
        scored = published.filter((published["status"] == "ok") | was_scored)
        errors = (scored["actual"] - scored["prediction"]).abs().drop_nulls()
        fit = model.fit()
        assert {t["name"]: t["estimate"] for t in document["terms"]} == approx(fit.coefficients)
        score = document["scores"]["lifetime"]
        assert (score["rows"], score["mae"]) == approx((len(errors), errors.mean()))
        for theirs, ours in zip(document["compared"], fit.compared, strict=True):
            assert theirs["coefficients"] == approx(ours.coefficients)


@since(1)
def test_saved_models(livefit, tmp_path, version):
    pl.read_csv(FOLDER / "rows.csv")[200:].write_csv(tmp_path / "rest.csv")
    load = ["--load", FOLDER / version / "models", "--json"]
    assert_fits(livefit("replay", tmp_path / "rest.csv", *FLAGS, *load).json)


@pytest.mark.parametrize("name", ["held-by-window", "held-by-half-life"])
def test_a_row_that_was_held_back_is_learnt(name):
    model = Regression.from_bytes((FOLDER / "2" / name).read_bytes())
    model.learn_many(pl.DataFrame(D[1:]).with_columns(t=86_400))
    assert (model.fit().equation, model.fit().learnt) == ("y = 2.2 + 0.6 x", 8)


def test_calibrated_models_carry_on_as_they_were():
    model, frame = Regression.from_bytes((FOLDER / "3" / "calibrated").read_bytes()), rough(2000)
    fresh = Regression("y ~ x", key="k", pool=5, loss="huber")
    fresh.learn_many(frame[:1000])
    assert {(fit.inference, fit.intervals) for fit in model.fits()} == {("calibrated",) * 2}
    ours, theirs = (each.predict_learn_many(frame[1000:])["upper"] for each in (model, fresh))
    assert ours.to_list() == approx(theirs.to_list())


def put_state(stream, path, change=lambda key, value: value):
    stream.create(suffix=".state", config=COMPACTED)
    producer = stream.producer()
    for key, value in json.loads(path.read_text()):
        producer.produce(
            stream.topic + ".state", value and change(key, base64.b64decode(value)), key
        )
    producer.flush()


def moved_to(stream):
    """Points the definition at the test's topics, which are new and so need --accept-gap."""

    def change(key, value):
        if key != "definition":
            return value
        definition = json.loads(unseal(value)) | {"topic": stream.topic}
        if definition.get("labels_topic"):
            definition["labels_topic"] = stream.topic + ".labels"
        return value[:4] + seal(json.dumps(definition).encode())[4:]

    return change


@since(1)
def test_a_state_topic(stream, show, version):
    put_state(stream, FOLDER / version / "state.json", moved_to(stream))
    assert_fits(show(), rows=200)
    stream.send(pl.read_csv(FOLDER / "rows.csv")[200:].to_dicts())
    stream.run(FORMULA, key="k", accept_gap=True, **OPTIONS)
    assert_fits(show())


@pytest.mark.parametrize(
    "sample", sorted(FOLDER.glob("*/killed*.json")), ids=lambda path: path.parent.name + path.stem
)
def test_a_killed_pipeline_whose_shards_are_behind_its_offsets(stream, show, cluster, sample):
    rows, options = pl.read_csv(FOLDER / "rows.csv"), OPTIONS | {"window": None}
    stream.send(rows[:200].to_dicts())

    def change(key, value):
        if key != "progress/0":
            return moved_to(stream)(key, value)
        progress = json.loads(unseal(value)) | {"topic_id": cluster.topic_id(stream.topic)}
        assert (progress["saved_offset"], progress["offset"]) == (170, 200)
        return value[:4] + seal(json.dumps(progress).encode())[4:]

    put_state(stream, sample, change)
    assert_fits(show(), 200, options, stored=170)
    stream.send(rows[200:].to_dicts())
    stream.run(FORMULA, key="k", **options)
    assert_fits(show(), None, options, stored=170)
    published = pl.DataFrame(stream.read(".predictions"), infer_schema_length=None)
    for [key], of_key in rows.with_row_index().group_by("k"):
        expected = Regression(FORMULA, **options).predict_learn_many(of_key)
        expected = expected.filter(of_key["index"] >= 200)
        assert published.filter(key=key).select(expected.columns).rows() == expected.rows()


@since(2)
def test_a_recording(livefit, version):
    assert_fits(
        livefit("replay", FOLDER / version / "recording.parquet", *FLAGS, "--json").json,
        200,
        stored=0,
    )


@since(2)
def test_a_join(stream, show, livefit, version):
    put_state(stream, FOLDER / version / "join.json", moved_to(stream))
    stream.create(suffix=".labels")
    stream.send([{"id": 4, "x": 5}], producer := stream.producer())
    for index in (1, 2, 3):
        producer.produce(stream.topic + ".labels", json.dumps({"id": index, "y": D[index]["y"]}))
    producer.flush()
    stream.run(id="id", labels_topic=stream.topic + ".labels", accept_gap=True)
    assert_fit_of_d(show())
    assert "5 labels matched" in livefit("show", *stream.flags).out
    assert ["duplicate" in reject["reason"] for reject in stream.read(".rejects")] == [True]
