"""Avro, JSON Schema, Kafka Connect and Debezium, as confluent-kafka's serialisers write them."""

import base64
import gzip
import json
import pickle
import random
import sys
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference

import livefit_worker.serde
from livefit import LivefitError
from livefit.design.times import seconds
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.serde import avro
from livefit_worker.serde.decoder import Decoder
from livefit_worker.serde.registry import Registry, RegistryDownError
from livefit_worker.settings.cluster import RegistrySettings
from livefit_worker.settings.fields import Fields
from tests.support.answers import D
from tests.support.registry import avro_record

XY = Fields(["x", "y"])
DECIMAL = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}


def decode(messages, fields=XY, registry=None, **settings):
    known = registry and Registry(RegistrySettings(schema_registry=registry.url, **settings))
    messages = [json.dumps(m).encode() if isinstance(m, dict) else m for m in messages]
    return Decoder(fields, known).decode(BinaryArray.of(messages))


def assert_rows(batch, rows):
    good = np.delete(np.arange(batch.count), list(batch.rejects))
    for field in rows[0]:
        assert list(batch.columns[field][good]) == [row[field] for row in rows]


def test_json_behind_a_registry_header_needs_no_registry():
    assert_rows(decode([b"\0\0\0\0\7" + json.dumps(row).encode() for row in D]), D)


def test_json_schema(registry):
    schema = {"title": "Row", "type": "object", "properties": {"x": {"type": "number"}}}
    assert_rows(decode(map(registry.serializer(schema, "json"), D), registry=registry), D)


def test_avro_as_its_schema_evolves(registry):
    first = registry.serializer(avro_record(x="int", y="double"))
    second = registry.serializer(avro_record(note="string", y=["null", "long"], x="float"))
    renamed = avro_record(tags={"type": "array", "items": "string"}, size="double", y="double")
    renamed["fields"][1]["aliases"] = ["x"]
    third = registry.serializer(renamed)
    rows, writers = D * 12, [first, second, third, dict]
    messages = [
        writers[i % 4](row | {"note": "n", "tags": ["t"], "size": row["x"]})
        for i, row in enumerate(rows)
    ]
    assert_rows(decode(messages, registry=registry), rows)


def test_avro_that_refers_to_another_schema(registry):
    registry.client().register_schema("point", Schema(json.dumps(avro_record("Point", x="int"))))
    reference = SchemaReference("Point", "point", 1)
    write = registry.serializer(Schema(json.dumps(avro_record(at="Point")), "AVRO", [reference]))
    batch = decode([write({"at": {"x": 3}})] * 9, Fields(["at.x"]), registry)
    assert list(batch.columns["at.x"]) == [3] * 9


def test_both_avro_readers_agree_on_mangled_messages(registry, monkeypatch):
    stamp = {"type": "long", "logicalType": "timestamp-millis"}
    colour = {"type": "enum", "name": "Colour", "symbols": ["red", "green"]}
    inner = avro_record("Inner", x="float", k=["null", "long"])
    write = registry.serializer(avro_record(c=colour, n=["null", inner], y="double", t=stamp))
    chance, messages = random.Random(0), []
    for i in range(3000):
        row = {"c": "green", "y": i / 7, "t": datetime.fromtimestamp(1.8e9 + i / 8, UTC)}
        message = bytearray(write(row | {"n": {"x": 0.1, "k": 2**60 + i} if i % 3 else None}))
        if i % 50 == 0:
            del message[chance.randrange(5, len(message)) :]
        messages.append(bytes(message))
    fields = Fields(["c", "n.x", "n.k", "y", "t"], texts=["c", "n.k"], times=["t"])
    quick = decode(messages, fields, registry)
    monkeypatch.setattr(avro, "SMALLEST_RUN", sys.maxsize)
    slow = decode(messages, fields, registry)

    assert quick.rejects == slow.rejects == dict.fromkeys(range(0, 3000, 50), quick.rejects[0])
    for batch in (quick, slow):
        batch.columns["t"] = seconds("t", batch.columns["t"], {})
    for field in fields.names:
        np.testing.assert_array_equal(quick.columns[field], slow.columns[field])


def event(operation, row):
    return {"before": None, "after": row, "source": {"db": "d"}, "op": operation, "ts_ms": 1}


def test_debezium_events():
    events = [event(op, row) for op, row in zip("crccc", D, strict=True)]
    batch = decode([*events, event("u", D[0]), event("d", None) | {"before": D[0]}])
    assert_rows(batch, D)
    assert "update" in batch.rejects[5]
    assert "delete" in batch.rejects[6]


def test_connect_s_envelope_with_decimals_and_times():
    types = {
        "x": DECIMAL,
        "y": {"name": "io.debezium.data.VariableScaleDecimal"},
        "day": {"name": "io.debezium.time.Date"},
        "t": {"name": "io.debezium.time.MicroTimestamp"},
    }
    row = {"x": "BNI=", "y": {"scale": 1, "value": "/w=="}, "day": 20_000, "t": 1_500_000}
    value = {"type": "struct", "fields": [kind | {"field": name} for name, kind in types.items()]}
    wrapped = {"type": "struct", "fields": [value | {"field": "after"}]}
    messages = [{"schema": value, "payload": row}, {"schema": wrapped, "payload": event("c", row)}]
    messages.append({"schema": value, "payload": row | {"x": "?"}})
    batch = decode(messages, Fields(list(types), times=["day", "t"]))
    assert batch.rejects == {2: "x is not a valid Decimal"}
    for field in ("day", "t"):
        batch.columns[field] = seconds(field, batch.columns[field], {})
    assert_rows(batch, [{"x": 12.34, "y": -0.1, "day": 20_000 * 86_400, "t": 1.5}] * 2)
    found = Decoder(Fields([])).usual_fields(BinaryArray.of([json.dumps(messages[1]).encode()]))
    assert found == list(types)


def test_debezium_in_avro(registry):
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    day = {"type": "int", "connect.name": "io.debezium.time.Date"}
    value = avro_record("Value", x=money | {"connect.name": DECIMAL["name"]}, day=day)
    source = avro_record("Source", db="string")
    envelope = avro_record(
        before=["null", value], after=["null", "Value"], source=source, op="string"
    )
    write, row = registry.serializer(envelope), {"x": Decimal("12.34"), "day": 1}
    batch = decode(
        [write(event(op, row)) for op in "cu"], Fields(["x", "day"], times=["day"]), registry
    )
    assert (batch.columns["x"][0], batch.columns["day"][0][:10]) == (12.34, str(date(1970, 1, 2)))
    assert "update" in batch.rejects[1]


def test_a_model_may_name_an_event_s_own_fields():
    events = [event(op, {"x": 2}) for op in "cu"]
    for names, cells in [(["after.x"], [2]), (["x", "ts_ms", "source.db"], [2, 1, "d"])]:
        batch = decode(events, Fields(names, texts=["source.db"]))
        assert [column[0] for column in batch.columns.values()] == cells
        assert list(batch.rejects) == [1]


@pytest.mark.parametrize("y", [2, "NA"], ids=["quick path", "slow path"])
@pytest.mark.parametrize(
    ("message", "field"),
    [
        ('{"op":"c","ts_ms":9,"after":{"ts_ms":5,"y":Y}}', "ts_ms"),
        ('{"op":"c","after":{"a.b":5,"y":Y}}', "a.b"),
        ('{"op":"d","source":{"db":"d"},"x":5,"y":Y}', "x"),
        ('{"schema":null,"payload":{},"x":5,"y":Y}', "x"),
    ],
)
def test_messages_that_only_look_wrapped(message, field, y):
    batch = decode([message.replace("Y", json.dumps(y)).encode()], Fields([field, "y"]))
    assert (batch.rejects, batch.columns[field][0]) == ({}, 5)


def test_flattened_debezium_events():
    flags = [{"__op": "c", "__deleted": "false"}, {"__op": "u"}, {"__deleted": "true"}]
    assert list(decode([D[0] | flag for flag in flags]).rejects) == [1, 2]


@pytest.mark.parametrize(
    ("kind", "logical", "value"),
    [
        ("bytes", None, b"\xff"),
        ("string", "uuid", uuid.UUID(int=1)),
        ("int", "time-millis", 5),
        ("int", "date", date(2027, 1, 2)),
        ("long", "local-timestamp-millis", 5),
        ("long", "timestamp-micros", datetime(2027, 1, 2, tzinfo=UTC)),
    ],
)
def test_every_avro_type_reads_alike_in_few_messages_and_many(registry, kind, logical, value):
    other = {"type": kind, "logicalType": logical} if logical else kind
    message = registry.serializer(avro_record(x="int", y="int", z=other))(D[0] | {"z": value})
    assert_rows(decode([message] * 20, registry=registry), D[:1] * 20)
    few, many = (decode([message] * n, Fields(["z"], ["z"]), registry) for n in (1, 20))
    assert few.columns["z"][0] == many.columns["z"][0]


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (b"\0\0\0\0\7\x02\x04", "likely Avro; add --schema-registry"),
        (gzip.compress(b"{}"), "compressed"),
        (pickle.dumps(D[0]), "pickle"),
        (b"\x82\xa1x\x01\xa1y\x02", "MessagePack"),
        (b"\x08\x01\x10\x02", "Protobuf"),
        ('{"x": 1}'.encode("utf-16-be"), "UTF-16"),
    ],
)
def test_binary_input_is_named(message, words):
    assert words in decode([message]).rejects[0]


def test_only_the_registry_s_own_no_makes_a_reject(registry):
    message = registry.serializer(avro_record(x="int", y="int"))(D[0])
    assert "does not know" in decode([b"\0\0\0\0\x63abc", message], registry=registry).rejects[0]
    registry.authorization = "Basic " + base64.b64encode(b"me:secret").decode()
    with pytest.raises(LivefitError, match="refuses access"):
        decode([message], registry=registry)
    assert_rows(decode([message], registry=registry, schema_registry_auth="me:secret"), D[:1])
    registry.authorization, registry.url = None, registry.url + "/elsewhere"
    with pytest.raises(RegistryDownError, match="status 404"):
        decode([message], registry=registry)


def test_a_missing_extra_names_its_command(registry, monkeypatch):
    message = registry.serializer(avro_record(x="int", y="int"))(D[0])
    monkeypatch.setitem(sys.modules, "fastavro", None)
    monkeypatch.delitem(sys.modules, avro.__name__)
    monkeypatch.delattr(livefit_worker.serde, "avro")
    with pytest.raises(LivefitError, match=r"pip install 'livefit\[avro\]'"):
        decode([message], registry=registry)
