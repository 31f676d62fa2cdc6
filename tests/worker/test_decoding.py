import pytest

from livefit_worker.decoding import JsonDecoder
from livefit_worker.pipeline import Pipeline
from livefit_worker.settings import ModelSettings


def step(messages, **options):
    model = ModelSettings(formula="y ~ x", **options)
    return Pipeline(model).step(JsonDecoder(model).decode(messages))


@pytest.mark.parametrize(
    ("value", "number"),
    [
        ("1.5", 1.5),
        ('"1.5"', 1.5),
        ('" 2 "', 2),
        ("true", 1),
        ("null", None),
        ("NaN", None),
        ('"NA"', None),
    ],
)
@pytest.mark.parametrize("other", ["", ', "other": NaN'], ids=["quick path", "slow path"])
def test_numbers(value, number, other):
    outcome = step([f'{{"x": 1, "y": {value}{other}}}'.encode()])
    assert outcome.predictions["actual"].to_list() == [number]


def test_keys_are_text():
    keys = ['"007"', "7", "7.0", "1.5", "true", str(2**70), '"NA"']
    outcome = step([f'{{"x": 1, "k": {key}}}'.encode() for key in keys], key="k")
    assert outcome.predictions["key"].to_list() == [
        "007",
        "7",
        "7",
        "1.5",
        "true",
        str(2**70),
        "NA",
    ]


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ("null", "k is missing"),
        ('""', "k is missing"),
        ("[1]", "k is not a single value"),
        ('"\\ud800"', "k is not UTF-8 text"),
        (f'"{"k" * 1001}"', "k is longer than 1,000 bytes"),
        ("[" * 100_000 + "]" * 100_000, "the JSON is nested too deeply"),
        ("9" * 5000, "not valid JSON"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_key_costs_only_its_message(key, reason):
    good = b'{"x": 1, "y": 1, "k": "a"}'
    outcome = step([good, f'{{"x": 1, "k": {key}}}'.encode(), good], key="k")
    assert outcome.faults == {1: reason}
    assert outcome.predictions["n"].to_list() == [0, 1]


def test_a_field_can_be_both_feature_and_id():
    outcome = step([b'{"x": 1, "y": 1}', b'{"x": 2, "y": 2}', b'{"x": 3}'], id="x")
    assert outcome.predictions.select("id", "prediction").row(2) == ("3", 3)
