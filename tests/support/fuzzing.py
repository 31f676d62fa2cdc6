"""Mangled input for our own parsers. Run it with NUMBA_BOUNDSCHECK=1: ROUNDS SEED TARGET..."""

import contextlib
import random
import struct
import sys

import numpy as np
from crc32c import crc32c

from livefit import LivefitError, Regression
from livefit.envelope import seal, unseal
from livefit.formula.parser import parse
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.files import csv_scan, json_values
from livefit_worker.kafka import wire
from livefit_worker.kafka.pack import pack
from livefit_worker.kafka.unpack import unpack
from livefit_worker.serde.decoder import Decoder
from livefit_worker.settings.fields import Fields

MESSAGE = b'{"x":1.5e3,"n":{"x":"-2","e":[1,{}]},"k":"a\\u00e9","y":null}'
FORMULA = b"log(y) ~ (a + `b c`):C(hour(t)) + I(-a ** 2 / np.pi) + lag(y, 2) - 1"
NOISE = [
    b"\xff" * 9,
    b"\x7f",
    b"\x80",
    b"\0" * 8,
    b"\x01",
    *(bytes([b]) for b in b'(){}[]",:*`\\9e'),
]
NOISE += [struct.pack("<d", value) for value in (float("nan"), -1, 1e300)]


def mangled(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at, noise = chance.randrange(len(data) + 1), chance.choice([*NOISE, chance.randbytes(1)])
        data[at : at + chance.choice([0, *[len(noise)] * 6, 9999])] = noise
    return data


def record_batches():
    strings = BinaryArray.of([b"key", None, b"", MESSAGE])
    [batch] = pack(strings, strings, np.arange(4), 1000)

    def read(data):
        if len(data) >= wire.ATTRIBUTES:
            struct.pack_into(">I", data, wire.CRC, crc32c(data[wire.ATTRIBUTES :]))
        records, _ = unpack(bytes(data), 0)
        for found in (records.keys, records.values, records.headers):
            found.to_arrow()

    return bytes(batch.data), read


def messages_and_files():
    decoder = Decoder(Fields(["x", "n.x", "k", "y"], texts=["k"]))

    def read(data):
        decoder.decode(BinaryArray.of([bytes(data)]))
        decoder.decode(json_values._split_values(bytes(data))[0])
        csv_scan.find_rows(bytes(data).replace(b":", b",") + b"\n", ",", 4, {1: ".", 3: ""})

    return MESSAGE, read


def saved_models():
    model = Regression("y ~ lag(x, 2) + C(c)", window=3)
    rows = {"x": [1, 2, 4, 8, 3], "y": [2, 4, 5, 4, 5], "c": list("ababa")}
    model.learn_many(rows)
    return unseal(model.to_bytes()), lambda data: Regression.from_bytes(
        seal(bytes(data))
    ).learn_many(rows)


def formulas():
    return FORMULA, lambda data: parse(str(parse(data.decode(errors="replace"))))


if __name__ == "__main__":
    rounds, seed = map(int, sys.argv[1:3])
    for target in map(globals().get, sys.argv[3:]):
        (sample, read), chance, accepted = target(), random.Random(seed), 0
        for _ in range(rounds):
            with contextlib.suppress(LivefitError):
                read(mangled(sample, chance))
                accepted += 1
        print(target.__name__, accepted)
