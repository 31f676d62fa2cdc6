"""Messages and keys that real producers write, and that must read alike in any batch."""

import base64
import io
import json
import random
import struct
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import numpy as np
import pytest

from livefit.design.times import seconds
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.columns.records import Records
from livefit_worker.serde.decoder import Decoder
from livefit_worker.serde.record_decoder import RecordDecoder
from livefit_worker.serde.registry import Registry
from livefit_worker.settings.fields import Fields
from tests.support.answers import estimates
from tests.support.marks import sampled
from tests.support.registry import avro_record

XY = Fields(["x", "y"])
STAMP = {"type": "long", "logicalType": "timestamp-millis"}


def framed(body, id_=1):
    return struct.pack(">bi", 0, id_) + body


def written(schema, value, id_=1):
    fastavro.schemaless_writer(body := io.BytesIO(), schema, value)
    return framed(body.getvalue(), id_)


def knowing(*schemas):
    texts = [text if isinstance(text, str) else json.dumps(text) for text in schemas]
    return Registry(known={1: {"type": "AVRO", "texts": texts}})


def decoded(messages, fields, registry, size=10**6):
    """For each message, its reason or its cells, with times as seconds."""
    decoder, found = Decoder(fields, registry), []
    for start in range(0, len(messages), size):
        batch = decoder.decode(BinaryArray.of(messages[start : start + size]))
        for field in fields.times:
            batch.columns[field] = seconds(field, batch.columns[field], batch.rejects)
        rows = zip(
            *(
                column.tolist() if isinstance(column, np.ndarray) else column
                for column in batch.columns.values()
            ),
            strict=True,
        )
        found += [
            batch.rejects.get(i) or [None if c != c else c for c in row]
            for i, row in enumerate(rows)
        ]
    return found


@pytest.mark.parametrize("size", [1, 20])
@pytest.mark.parametrize(
    ("kind", "raw", "value"),
    [
        (STAMP, "long", 2**63 - 1),
        (STAMP, "long", -62_135_596_800_001),
        ({"type": "int", "logicalType": "date"}, "int", 2**31 - 1),
        ("string", "bytes", b"\xff"),
        ({"type": "string", "logicalType": "uuid"}, "string", "not one"),
    ],
)
def test_a_wild_avro_field_matters_only_if_it_is_read(kind, raw, value, size):
    messages = [written(avro_record(x="int", z=raw, y="int"), {"x": 1, "z": value, "y": 2})] * 20
    registry = knowing(avro_record(x="int", z=kind, y="int"))
    assert decoded(messages, XY, registry, size) == [[1, 2]] * 20
    reasons = decoded(messages, Fields(["x", "z"], times=["z"]), registry, size)
    assert all(reason.startswith("z is not") for reason in reasons)


@pytest.mark.parametrize("seed", sampled(range(12), 6))
def test_both_avro_readers_give_one_answer(seed):
    chance = random.Random(seed)
    integers = [0, 1, -1, 20_850, 2**31, 2**53 + 1, 2**63 - 1, -(2**63), -62_135_596_800_000]
    kinds = [
        ("int", "long", integers),
        ("long", "long", integers),
        ("float", "float", [0.1, -2.0, float("inf"), float("nan")]),
        ("double", "double", [0.1, 3.0, 1e300, float("nan")]),
        ("boolean", "boolean", [True, False]),
        ("string", "bytes", [b"", b"7", b"a", b"NA", b"2027-01-02", "é".encode(), b"\xff"]),
        (STAMP, "long", [1_800_000_000_123, 0, -5, *integers]),
        ({"type": "long", "logicalType": "timestamp-micros"}, "long", [1_800_000_000_123_456, -1]),
        ({"type": "int", "logicalType": "date"}, "long", [20_850, -3, *integers]),
        ({"type": "long", "connect.name": "io.debezium.time.NanoTimestamp"}, "long", integers),
        ({"type": "int", "logicalType": "time-millis"}, "long", [5, 32_400_000]),
    ]
    chosen = dict(zip("abcdef", chance.sample(kinds, 6), strict=True))
    own, raw = (
        avro_record(
            **{name: [kind[side], "null"] for name, kind in chosen.items()},
            n=["null", avro_record("Inner", v="double")],
        )
        for side in (0, 1)
    )
    messages = []
    for _ in range(150):
        row = {
            name: chance.choices([*v[:2], None, chance.choice(v)], [50, 50, 5, 3])[0]
            for name, (*_, v) in chosen.items()
        }
        message = bytearray(written(raw, row | {"n": chance.choice([None, {"v": 1.5}])}))
        if chance.random() < 0.03:
            message[chance.randrange(5, len(message))] = chance.randrange(256)
        messages.append(bytes(message))
    for name in [*chosen, "n", "n.v", "absent"]:
        for role in ({}, {"texts": [name]}, {"times": [name]}):
            one, *others = (
                decoded(messages, Fields([name], **role), knowing(own), size)
                for size in (1, 9, 150)
            )
            assert others == [one, one], (name, role, own)


def test_an_avro_event_is_opened_in_a_batch_too():
    schema = avro_record(after=avro_record("Value", x="int"), op="string", ts_ms="long")
    events = [written(schema, {"after": {"x": 1}, "op": op, "ts_ms": 5}) for op in "cu" * 10]
    found = decoded(events, Fields(["x", "ts_ms"]), knowing(schema))
    assert found[0] == [1, 5]
    assert "update" in found[1]


@pytest.mark.parametrize("size", [1, 20])
def test_schemas_that_only_a_strict_parser_refuses(size):
    schema = avro_record(
        x=["null", "int"],
        y={"type": "bytes", "logicalType": "decimal", "precision": 3, "scale": -2},
    )
    schema["fields"][0]["default"] = "none"
    message = written(avro_record(x=["null", "int"], y="bytes"), {"x": 1, "y": b"\x05"})
    assert decoded([message] * 20, XY, knowing(schema), size) == [[1, 500]] * 20


def test_a_union_of_references():
    first, second = (
        avro_record("a.First", x="int", y="int"),
        avro_record("Second", y="double", x="long"),
    )
    messages = [
        written([first, second], (name, {"x": 1, "y": 2})) for name in ("a.First", "Second")
    ]
    assert decoded(messages * 9, XY, knowing(first, second, ["a.First", "Second"])) == [[1, 2]] * 18


@pytest.mark.parametrize("schema", ["{", '"Unknown"', "{}", "5", '{"type": "record", "fields": 5}'])
def test_a_schema_that_cannot_be_read_costs_only_its_messages(schema):
    bad, good = decoded([framed(b"\2"), b'{"x": 1, "y": 2}'], XY, knowing(schema))
    assert (bad.partition(":")[0], good) == ("its schema is malformed", [1, 2])


def test_debezium_s_own_avro(shared_data):
    event = json.loads((shared_data / "debezium-avro.jsonl").read_text().splitlines()[0])
    message = framed(base64.b64decode(event["value_b64"])[5:])
    row = fastavro.schemaless_reader(io.BytesIO(message[5:]), json.loads(event["value_schema"]))[
        "after"
    ]
    qty, price = (
        int.from_bytes(row[name]["value"]) / 10 ** row[name]["scale"] for name in ("qty", "price")
    )
    fields, registry = (
        Fields(["km", "qty", "price", "day"], times=["day"]),
        knowing(event["value_schema"]),
    )
    assert decoded([message], fields, registry) == [
        [float(row["km"]), qty, price, row["day"] * 86_400]
    ]
    assert Decoder(fields, registry).usual_fields(BinaryArray.of([message])) == list(row)


def event(row, op="c", **more):
    return {"before": None, "after": row, "source": {"db": "d"}, "op": op} | more


def test_debezium_without_a_schema(livefit, tmp_path):
    rows = [
        {"day": 20_849 + i, "y": {"scale": 1, "value": v}} for i, v in enumerate(["Cg==", "Hg=="])
    ]
    (tmp_path / "d").write_text("".join(json.dumps(event(row)) + "\n" for row in rows))
    [document] = livefit("replay", tmp_path / "d", "y ~ month(day)", "--json").json
    assert estimates(document) == [-1, 2]  # 1 on 31 January, and 3 on 1 February
    assert livefit("replay", tmp_path / "d", "y ~ .", "--json").json[0]["formula"] == "y ~ day"


@pytest.mark.parametrize("cell", ["BNI=", "AYag"])
def test_a_decimal_without_its_schema_names_the_connector_s_setting(cell):
    [reason] = decoded([json.dumps(event({"x": cell, "y": 1})).encode()], XY, None)
    assert f"{cell!r}; if Debezium wrote it, set decimal.handling.mode" in reason


def test_a_time_of_day_from_debezium():
    schema = {"fields": [{"field": "t", "name": "io.debezium.time.MicroTime"}]}
    message = json.dumps({"schema": schema, "payload": {"t": 32_400_000_000}}).encode()
    assert decoded([message], Fields(["t"], times=["t"]), None) == [[9 * 3600]]


def test_mongodb_s_row_in_a_string():
    document = {
        "_id": {"$oid": "65a"},
        "x": {"$numberLong": "5"},
        "order": {"y": {"$numberDecimal": "1.25"}},
        "t": {"$date": 1_800_000_000_000},
    }
    messages = [json.dumps(event(json.dumps(document), op)).encode() for op in "cu"]
    messages.append(json.dumps(event("[")).encode())
    fields = Fields(["_id", "x", "order.y", "t"], texts=["_id"], times=["t"])
    row, update, broken = decoded(messages, fields, None)
    assert row == ["65a", 5, 1.25, 1.8e9]
    assert ("update" in update, "not a JSON object" in broken) == (True, True)


def keys_of(keys, form="auto", registry=None):
    values, numbers = BinaryArray.of([b'{"x": 1}'] * len(keys)), np.arange(len(keys))
    records = Records(numbers, numbers, BinaryArray.of(keys), values, values, {}, 0)
    fields = Fields(["x", "@key"], texts=["@key"], key_format=form)
    batch = RecordDecoder(fields, registry or Registry()).decode_records(records, 0)
    return [batch.rejects.get(i, key) for i, key in enumerate(batch.columns["@key"])]


def test_keys_that_are_java_numbers():
    longs, ints = [*range(-5, 1000), 2**24 - 1, 2**50], [-1, 0, 200, 2**24 - 1]
    assert keys_of([struct.pack(">q", n) for n in longs]) == list(map(str, longs))
    assert keys_of([struct.pack(">i", n) for n in ints] + [b"text", None]) == [
        *map(str, ints),
        "text",
        None,
    ]


@pytest.mark.parametrize(
    ("form", "code", "number"),
    [
        ("long", ">q", 2**40),
        ("long", ">q", 20_000_000),
        ("long", ">q", 2**62 + 200),
        ("int", ">i", 2**30 + 200),
        ("int", ">i", 20_000_001),
    ],
)
def test_a_key_in_doubt_names_its_option(form, code, number):
    for registry in (None, knowing(avro_record(x="double"))):
        assert (
            f"--key-format {form}"
            in keys_of([key := struct.pack(code, number)], registry=registry)[0]
        )
    assert keys_of([key, b"abc"], form) == [
        str(number),
        f"the message key is not a Java {form.title()}: '616263'",
    ]


def test_keys_in_json_behind_a_header_or_in_an_envelope():
    values = ["a", "Zürich", 123, {"id": 7}, {"a": 1, "b": "c"}, None]
    expected = ["a", "Zürich", "123", "7", '{"a": 1, "b": "c"}', None]
    assert keys_of([framed(json.dumps(value).encode(), 7) for value in values]) == expected
    envelopes = [json.dumps({"schema": {"type": "struct"}, "payload": v}).encode() for v in values]
    assert keys_of(envelopes) == expected
    assert keys_of(envelopes[:1], "text") == [envelopes[0].decode()]


def test_keys_in_avro():
    money = {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2}
    for fields, value, text in [
        ({"id": "long"}, [100_000], "100000"),
        ({"id": {"type": "string", "logicalType": "uuid"}}, ["A" * 32], str(uuid.UUID("a" * 32))),
        ({"day": {"type": "int", "logicalType": "date"}}, [date(2027, 1, 2)], "2027-01-02"),
        (
            {"t": STAMP, "m": money},
            [datetime(2027, 1, 2, tzinfo=UTC), Decimal("1.50")],
            '{"t": "2027-01-02 00:00:00+00:00", "m": "1.50"}',
        ),
    ]:
        key = written(schema := avro_record(**fields), dict(zip(fields, value, strict=True)))
        assert keys_of([key], registry=knowing(schema)) == [text]
        assert "add --schema-registry" in keys_of([key])[0]
