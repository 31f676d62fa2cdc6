import random

import numpy as np
import pytest

from livefit_worker.columns.binary import BinaryArray
from livefit_worker.pipeline import Pipeline
from livefit_worker.serde import fast_path as quick_way
from livefit_worker.serde.decoder import Decoder
from livefit_worker.settings.model import ModelSettings


def step(messages, **options):
    model = ModelSettings(formula="y ~ x", **options)
    return Pipeline(model).step(Decoder(model.fields).decode(BinaryArray.of(messages)))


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
        "7.0",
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
        ("9" * 5000, "k is longer than 1,000 bytes"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_key_costs_only_its_message(key, reason):
    good = b'{"x": 1, "y": 1, "k": "a"}'
    outcome = step([good, f'{{"x": 1, "k": {key}}}'.encode(), good], key="k")
    assert outcome.rejects == {1: reason}
    assert outcome.predictions["n"].to_list() == [0, 1]


def test_a_field_can_be_both_feature_and_id():
    outcome = step([b'{"x": 1, "y": 1}', b'{"x": 2, "y": 2}', b'{"x": 3}'], id="x")
    assert outcome.predictions.select("id", "prediction").row(2) == ("3", 3)


def decode(messages):
    return Decoder(ModelSettings(formula="y ~ x + n.x", id="k").fields).decode(
        BinaryArray.of(messages)
    )


def test_every_number_is_the_float_that_python_reads():
    chance = random.Random(0)
    texts = ["0", "-0", "0e999", "1e-400", "9007199254740993", "1e23", "8.41e21", "1E+2", "1" * 30]
    texts += [str(2**power + 2 ** (power - 53)) for power in range(53, 60)]  # ties
    texts += [f"{2**power + 1}.5" for power in range(50, 54)] + ["1e" + "9" * 30]
    for _ in range(30_000):
        value = chance.gauss(0, 1) * 10.0 ** chance.randint(-130, 130)
        texts += [repr(value), f"{value:.{chance.randint(0, 20)}e}"]
        texts += [f"{chance.gauss(0, 1e3):.{chance.randint(0, 18)}f}"]
    batch = decode([f'{{"x":{text},"y":"{text}"}}'.encode() for text in texts])
    expected = np.array(list(map(float, texts))).tobytes()
    assert batch.columns["x"].tobytes() == batch.columns["y"].tobytes() == expected


PLAIN = [
    b'{"x":1.5e3,"y":"-2","k":"a\xc3\xa9"}',
    b' { "k" : 7 , "n" : [ 1, {"x": 9, "e": {}}, [], null, "\\u00e9\\n" ] ,\n"x":true, "y":null } ',
    b'{"y":0.25,"x":1,"x":false,"k":null,"xx":-0.0}',
    b'{"m":{"x":3,"n":{"x":4}},"n":{"n":{"x":1},"x":2,"y":5},"x":7}',
    b'{"y":1,"e":{},"gr\\u00f6\\u00dfe":2,"k":"\\u00e9\\n"}',
    b'{"after":{"x":3,"k":"b"},"op":"c","before":null}',
    b'{"schema":{"fields":[]},"payload":{"y":4}}',
]


def test_plain_messages_need_no_python(monkeypatch):
    monkeypatch.delattr(Decoder, "_cells")
    assert decode(PLAIN).columns["k"].to_list() == ["aé", "7", None, None, "é\n", "b", None]
    assert [decode(PLAIN).columns[field][3] for field in ("n.x", "x")] == [2, 7]


def test_the_kernel_agrees_with_the_json_module_on_mangled_messages(monkeypatch):
    chance, messages = random.Random(0), []
    for _ in range(30_000):
        message = bytearray(chance.choice(PLAIN))
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(message) + 1)
            noise = chance.choices(b'{}[]",:\\ \n01-+.eEuxyk\x00\xff', k=chance.randint(0, 2))
            message[at : at + chance.randint(0, 2)] = noise
        messages.append(bytes(message))
    quick = decode(messages)
    monkeypatch.setattr(quick_way, "extract", lambda *_: np.zeros(len(messages), bool))
    slow = decode(messages)

    assert quick.rejects == slow.rejects
    good = np.delete(np.arange(len(messages)), list(slow.rejects))
    assert len(good) > 3_000
    ours, theirs = (batch.columns["k"][good].fill_null("").to_list() for batch in (quick, slow))
    assert ours == theirs
    for field in ("x", "y", "n.x"):
        np.testing.assert_array_equal(quick.columns[field][good], slow.columns[field][good])
