"""A model for each key, in the library."""

import polars as pl
import pytest

from livefit import LivefitError, Regression
from tests.support.data import sensors

FORMULA = "y ~ x + lag(x) + C(mode)"


def test_each_key_has_the_model_of_its_own_rows():
    frame, model = sensors(), Regression(FORMULA, key="k", window=50)
    published = model.predict_learn_many(frame)
    assert [fit.key for fit in model.fits()] == frame["k"].unique(maintain_order=True).to_list()
    for key in "abc":
        alone = Regression(FORMULA, window=50)
        expected = alone.predict_learn_many(frame.filter(k=key))
        assert published.filter(frame["k"] == key).equals(expected)
        assert model.fit(key) == alone.fit().model_copy(update={"key": key})


def test_a_dot_leaves_out_the_key_and_a_saved_model_keeps_it():
    model = Regression("y ~ .", key="k")
    for row in sensors().select("k", "x", "y").head(30).to_dicts():
        model.learn_one(row)
    opened = Regression.from_bytes(model.to_bytes())
    assert (repr(opened), opened.fits()) == ("Regression('y ~ x', key='k')", model.fits())
    assert opened.predict_one({"k": "new", "x": 1}).status == "undetermined"


@pytest.mark.parametrize(
    ("change", "problem"), [({"k": None}, "row 1: k is missing"), ({"x": "?"}, "row 1: x is text")]
)
def test_a_call_that_fails_teaches_no_key_anything(change, problem):
    model, untouched = Regression(FORMULA, key="k"), Regression(FORMULA, key="k")
    for each in (model, untouched):
        each.learn_many(sensors())
    new = {"k": "new", "x": "1", "mode": 7, "y": 1}
    with pytest.raises(LivefitError, match=problem):
        model.learn_many(pl.DataFrame([new, new | change, new | {"k": "a"}]))
    later = sensors(keys=["a", "new"])
    assert model.predict_learn_many(later).equals(untouched.predict_learn_many(later))


def test_an_unknown_key_is_an_error():
    with pytest.raises(LivefitError, match="no model has the key None: name a value of k"):
        Regression("y ~ x", key="k").fit()
