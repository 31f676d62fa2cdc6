"""What the campaign feeds its pipelines, and what an exact batch fit of that should give."""

import contextlib
import itertools
import json
import math
import random
import threading
import time
from collections import defaultdict

import confluent_kafka as ck

PARTITIONS = 6
ROWS_PER_TRANSACTION, PAUSE_S, CLOSING_TRANSACTIONS = 40, 0.05, 20
LABELS = ".labels"
BAD = [b'{"x": 1', b"\xff\xfe", b"", b'{"id": "?", "k": "?", "t": 1, "x": "abc", "y": "abc"}']


def reading(chance):
    x = round(chance.gauss(0, 1), 3)
    return {"x": x, "y": round(1 + 2 * x + chance.gauss(0, 1), 3)}


class LateLabels:
    """A few models that span all partitions, decay by time, and learn from a second topic."""

    suffixes = ("", LABELS)
    HALF_LIFE_S = 1000

    @staticmethod
    def flags(topic):
        model = ["--key=k", "--id=id", "--time=t", f"--half-life={LateLabels.HALF_LIFE_S}s"]
        return ["y ~ x", *model, "--labels-topic", topic + LABELS]

    @staticmethod
    def messages(chance):
        """(suffix, key, value). A label may be early, be late, repeat, or not come."""
        later = defaultdict(list)
        for i in itertools.count():
            id_, values = f"row-{i}", reading(chance)
            # Short of five half-lives, past which a quick label would look like a wild time.
            time_s = 4500 * (1 - math.exp(-i / 20_000))
            row = {"id": id_, "k": chance.choice("abcde"), "t": time_s, "x": values["x"]}
            later[i + 300].append(("", id_, row))
            for _ in range(chance.choices([0, 1, 2], [10, 88, 2])[0]):
                later[i + chance.randrange(3000)].append(
                    (LABELS, id_, {"id": id_, "y": values["y"]})
                )
            yield from later.pop(i, ())

    @staticmethod
    def weighted_rows(rows, labels):
        targets = {label["id"]: label["y"] for label in labels}
        for row in rows:
            if row["id"] in targets:
                yield (
                    row["k"],
                    row["x"],
                    targets[row["id"]],
                    2 ** (row["t"] / LateLabels.HALF_LIFE_S),
                )


class ManyKeys:
    """So many models that snapshots lag the offsets, and a restore has to learn records again."""

    suffixes = ("",)
    HALF_LIFE_ROWS = 20
    # Wide, so that a shard far outweighs a record. The extra terms are always 0.
    FORMULA = "y ~ x + " + " + ".join(f"I({power} * zero)" for power in range(1, 25))

    @staticmethod
    def flags(topic):
        return [ManyKeys.FORMULA, "--key=@key", f"--half-life={ManyKeys.HALF_LIFE_ROWS}"]

    @staticmethod
    def messages(chance):
        while True:
            key = f"key-{chance.randrange(600)}"
            yield "", key, reading(chance) | {"k": key, "zero": 0}

    @staticmethod
    def weighted_rows(rows):
        counts = defaultdict(itertools.count)
        for row in rows:
            yield (
                row["k"],
                row["x"],
                row["y"],
                2 ** (next(counts[row["k"]]) / ManyKeys.HALF_LIFE_ROWS),
            )


class WrongClocks:
    """A few models that span all partitions and have a time window, with pauses and wild times."""

    suffixes = ("",)
    WINDOW_S, YEAR_S = 3000, 365 * 86_400

    @staticmethod
    def flags(topic):
        return ["y ~ x", "--key=k", "--time=t", f"--window={WrongClocks.WINDOW_S}s"]

    @staticmethod
    def messages(chance):
        """One row in 50 is dated a year ahead, as is a burst of 20 in every 3,000."""
        for i in itertools.count():
            time_s = 1.7e9 + i + 86_400 * (i // 7000) - chance.uniform(0, 60)
            row = reading(chance) | {"k": chance.choice("abcde"), "t": time_s}
            if chance.random() < 0.02 or i % 3000 >= 2980:
                row |= {"t": time_s + WrongClocks.YEAR_S, "y": 99, "wrong": True}
            yield "", f"row-{i}", row

    @staticmethod
    def weighted_rows(rows):
        rows = sorted((row for row in rows if "wrong" not in row), key=lambda row: row["t"])
        latest = {row["k"]: row["t"] for row in rows}
        for row in rows:
            if latest[row["k"]] - row["t"] < WrongClocks.WINDOW_S:
                yield row["k"], row["x"], row["y"], 1


class SpanningKeys:
    """Models that forget nothing, so that the fit shows any row that a backlog lost or doubled."""

    suffixes = ("",)

    @staticmethod
    def flags(topic):
        return ["y ~ x", "--key=k", "--time=t"]

    @staticmethod
    def messages(chance):
        for i in itertools.count():
            yield (
                "",
                f"row-{i}",
                reading(chance) | {"k": str(chance.randrange(300)), "t": 1.7e9 + i},
            )

    @staticmethod
    def weighted_rows(rows):
        return ((row["k"], row["x"], row["y"], 1) for row in rows)


LOADS = LateLabels, ManyKeys, WrongClocks


class Feeder(threading.Thread):
    """It writes in transactions. What it has committed is whatever the topics then say."""

    def __init__(self, stream, load, seed):
        super().__init__(daemon=True)
        self._stream, self._chance = stream, random.Random(seed)
        self._messages = load.messages(self._chance)
        self.must_abort, self.must_stop = threading.Event(), threading.Event()

    def run(self):
        config = {"transactional.id": self._stream.topic, "partitioner": "murmur2_random"}
        config |= {"transaction.timeout.ms": 10_000, "reconnect.backoff.max.ms": 300}
        while True:
            with contextlib.suppress(ck.KafkaException):
                producer = self._stream.producer(config)
                producer.init_transactions(30)  # which also ends any transaction left open
                while not self.must_stop.is_set():
                    self._transact(producer)
                    time.sleep(PAUSE_S)
                # Only later rows can show that a time was wrong.
                self._messages = (m for m in self._messages if "wrong" not in m[2])
                for _ in range(CLOSING_TRANSACTIONS):
                    self._transact(producer)
                return

    def _transact(self, producer):
        aborts, chance = self.must_abort.is_set(), self._chance
        producer.begin_transaction()
        for suffix, key, value in itertools.islice(self._messages, ROWS_PER_TRANSACTION):
            data = chance.choice(BAD) if chance.random() < 0.01 else json.dumps(value)
            producer.produce(self._stream.topic + suffix, data, key)
        if aborts:
            producer.flush(10)
            producer.abort_transaction(10)
            self.must_abort.clear()
        else:
            producer.commit_transaction(10)
