"""Our record batch codec against kafka-python's, with no broker."""

import random
import struct

import numpy as np
import pytest
from crc32c import crc32c
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder

from livefit import LivefitError
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.kafka import unpack as unpacking
from livefit_worker.kafka import wire
from livefit_worker.kafka.pack import pack
from livefit_worker.kafka.unpack import unpack

CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


def their_batch(base, records, codec=0, producer=-1, flags=0, last_delta=None):
    """`records` holds (offset delta, timestamp, key, value)."""
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 1 << 30)
    for delta, timestamp, key, value in records:
        builder.append(delta, timestamp, key, value, [("header", b"h" * delta)])
    data = bytearray(builder.build())
    struct.pack_into(">q", data, wire.BASE_OFFSET, base)
    data[wire.ATTRIBUTES + 1] |= flags
    if last_delta is not None:
        struct.pack_into(">i", data, wire.LAST_OFFSET_DELTA, last_delta)
    return with_checksum(data)


def with_checksum(data):
    struct.pack_into(">I", data, wire.CRC, crc32c(data[wire.ATTRIBUTES :]))
    return bytes(data)


def one(offset, value=b"v", **options):
    return their_batch(offset, [(0, 0, None, value)], **options)


def marker(offset, producer, commit):
    key = struct.pack(">hh", 0, commit)
    return their_batch(offset, [(0, 0, key, b"")], producer=producer, flags=wire.CONTROL)


def rows(records):
    return [
        (records.offsets[i], records.timestamps[i], records.keys.item(i), records.values.item(i))
        for i in range(len(records.offsets))
    ]


def random_bytes(chance):
    return chance.choice([None, b"", b"\n", chance.randbytes(5) * chance.choice([1, 13, 4000])])


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("seed", range(5))
def test_we_read_what_they_write(codec, seed):
    chance, data, expected, base = random.Random(seed), b"", [], 2**40
    for _ in range(6):
        deltas = sorted(chance.sample(range(200), chance.randint(1, 30)))
        records = [
            (d, chance.randrange(2**42), random_bytes(chance), random_bytes(chance)) for d in deltas
        ]
        data += their_batch(base, records, CODECS[codec])
        expected += [(base + delta, *rest) for delta, *rest in records]
        base += 200
    start = chance.randrange(8)
    records, _ = unpack(data, expected[start][0])
    assert rows(records) == expected[start:]
    assert records.next_offset == expected[-1][0] + 1


@pytest.mark.parametrize("seed", range(5))
def test_they_read_what_we_write(seed):
    chance = random.Random(seed)
    pairs = [(random_bytes(chance), random_bytes(chance)) for _ in range(400)]
    keys, values = (BinaryArray.of(column) for column in zip(*pairs, strict=True))
    found = []
    for ours in pack(keys, values, np.full(len(keys.starts), 1234), max_bytes=200_000):
        ours.sign(7, 3, len(found), True)
        theirs = MemoryRecords(bytes(ours.data)).next_batch()
        assert len(ours.data) <= 200_000
        assert theirs.validate_crc()
        assert theirs.is_transactional
        assert (theirs.producer_id, theirs.producer_epoch, theirs.base_sequence) == (
            7,
            3,
            len(found),
        )
        records = list(theirs)
        assert [(r.offset, r.timestamp) for r in records] == [(i, 1234) for i in range(ours.count)]
        found += [(record.key, record.value) for record in records]
    assert found == pairs


def test_a_message_too_large_for_its_topic():
    with pytest.raises(LivefitError, match=r"max\.message\.bytes"):
        list(
            pack(
                BinaryArray.of([None]),
                BinaryArray.of([b"v" * 100]),
                np.zeros(1, int),
                max_bytes=150,
            )
        )


def test_a_cut_off_last_batch_is_left_for_the_next_fetch():
    for size in range(len(one(1))):
        records, _ = unpack(one(0) + one(1)[:size], 0)
        assert (records.offsets.tolist(), records.next_offset) == ([0], 1)


def test_only_the_aborted_transaction_is_hidden():
    log = [
        *(one(0, producer=1), marker(1, 1, True)),
        *(one(2, producer=1), one(3, producer=2), one(4), one(5, producer=1)),
        *(marker(6, 1, False), marker(7, 2, True)),
        *(one(8, producer=1), marker(9, 1, True)),
    ]
    records, _ = unpack(b"".join(log), 0, aborted=[(2, 1)])
    assert (records.offsets.tolist(), records.next_offset) == ([0, 3, 4, 8], 10)
    assert unpack(b"".join(log[5:]), 5, aborted=[(2, 1)])[0].offsets.tolist() == [8]


def test_what_compaction_leaves():
    empty_marker = their_batch(9, [], producer=1, flags=wire.CONTROL)
    records, _ = unpack(one(0, last_delta=4) + their_batch(5, [], last_delta=3) + empty_marker, 0)
    assert (records.offsets.tolist(), records.next_offset) == ([0], 10)


def test_log_append_time():
    batch = their_batch(0, [(0, 5, None, b""), (1, 9, None, b"")], flags=wire.LOG_APPEND_TIME)
    assert unpack(batch, 0)[0].timestamps.tolist() == [9, 9]


def test_a_wrong_checksum():
    with pytest.raises(LivefitError, match="offset 3 fails its checksum"):
        unpack(one(3)[:-1] + b"\x01", 3)


@pytest.mark.parametrize("codec", list(CODECS)[1:])
def test_a_batch_that_inflates_past_the_limit_is_one_unreadable_record(codec, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_INFLATED_BATCH_BYTES", 1 << 20)
    bomb = their_batch(1, [(i, 0, None, bytes(1 << 20)) for i in range(2)], CODECS[codec])
    records, _ = unpack(one(0) + bomb + one(3), 0)
    assert records.offsets.tolist() == [0, 1, 3]
    assert records.values.item(1) == bomb[wire.HEADER_SIZE :]
    assert list(records.unreadable) == [1]
    assert "offsets 1 to 2" in records.unreadable[1]


def test_one_fetch_inflates_only_so_much(monkeypatch):
    monkeypatch.setattr(unpacking, "INFLATED_BYTES_PER_FETCH", 1500)
    records, _ = unpack(b"".join(one(i, bytes(1000), codec=1) for i in range(5)), 0)
    assert (records.offsets.tolist(), records.next_offset) == ([0, 1], 2)


def test_mangled_records_are_refused_or_stay_inside_the_batch():
    chance, refused = random.Random(0), 0
    good = their_batch(0, [(i, i, b"key", b"value") for i in range(4)])
    for _ in range(3000):
        data = bytearray(good)
        at = chance.randrange(wire.RECORD_COUNT, len(data) - 10)
        noise = chance.choice([chance.randbytes(1), b"\xff" * chance.randint(1, 10), b"\x01"])
        data[at : at + len(noise)] = noise
        try:
            records, _ = unpack(with_checksum(data), 0)
        except LivefitError:
            refused += 1
            continue
        for column in (records.keys, records.values):
            assert (column.starts >= wire.HEADER_SIZE).all()
            assert (column.lengths >= -1).all()
            assert (column.starts + column.lengths <= len(data)).all()
    assert 0 < refused < 3000
