"""The usual ways to do livefit's job with river."""

import csv
import json
import sys
import time
import uuid
from collections import defaultdict

from river import compose, linear_model, preprocessing


def river_model() -> compose.Pipeline:
    return preprocessing.StandardScaler() | linear_model.LinearRegression()


def kafka_loop(brokers: str, topic: str, output: str, records: int) -> float:
    """Records per second from the first batch's arrival: start-up and joining are not counted."""
    from confluent_kafka import Consumer, Producer

    group = {"group.id": str(uuid.uuid4()), "auto.offset.reset": "earliest"}
    # Its default, a second's pause whenever the prefetch queue is full, would starve the loop.
    consumer = Consumer({"bootstrap.servers": brokers, "fetch.queue.backoff.ms": 10} | group)
    producer = Producer({"bootstrap.servers": brokers, "linger.ms": 50})
    consumer.subscribe([topic])
    models, done, started = defaultdict(river_model), 0, None
    while done < records:
        messages = consumer.consume(min(5_000, records - done), 1)
        started = started or (time.perf_counter() if messages else None)
        for message in messages:
            row = json.loads(message.value())
            key, y = row.pop("key"), row.pop("y")
            model = models[key]
            prediction = {"key": key, "prediction": model.predict_one(row), "actual": y}
            model.learn_one(row, y)
            producer.produce(output, json.dumps(prediction), message.key())
        producer.poll(0)
        done += len(messages)
    assert producer.flush(60) == 0
    elapsed = time.perf_counter() - started
    consumer.close()
    return records / elapsed


def csv_loop(source: str, target: str) -> None:
    model = river_model()
    with open(source, newline="") as rows, open(target, "w") as predictions:  # noqa: PTH123
        predictions.write("prediction,actual\n")
        for cells in csv.DictReader(rows):
            row = {name: float(cell) for name, cell in cells.items()}
            y = row.pop("y")
            predictions.write(f"{model.predict_one(row)},{y}\n")
            model.learn_one(row, y)


if __name__ == "__main__":
    csv_loop(*sys.argv[1:])
