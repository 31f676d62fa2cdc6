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
ROWS_PER_TRANSACTION, PAUSE_S = 40, 0.05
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
            # Short of the five half-lives that would make a partition's lead look like a wild time.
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


LOADS = LateLabels, ManyKeys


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
