"""river behind confluent-kafka, at least once: BROKERS INPUT OUTPUT RECORDS."""

import json
import sys
import uuid
from collections import defaultdict

from river import compose, linear_model, preprocessing


def river_model() -> compose.Pipeline:
    return preprocessing.StandardScaler() | linear_model.LinearRegression()


def predict_learn(models: dict, row: dict) -> dict:
    key, y = row.pop("key"), row.pop("y")
    model = models[key]
    prediction = {"key": key, "prediction": model.predict_one(row), "actual": y}
    model.learn_one(row, y)
    return prediction


def kafka_loop(brokers: str, topic: str, output: str, records: str) -> None:
    from confluent_kafka import Consumer, Producer

    group = {"group.id": str(uuid.uuid4()), "auto.offset.reset": "earliest"}
    # Its default, a second's pause whenever the prefetch queue is full, would starve the loop.
    consumer = Consumer({"bootstrap.servers": brokers, "fetch.queue.backoff.ms": 10} | group)
    producer = Producer({"bootstrap.servers": brokers, "linger.ms": 50})
    consumer.subscribe([topic])
    models, left = defaultdict(river_model), int(records)
    while left:
        for message in (messages := consumer.consume(min(5_000, left), 1)):
            prediction = predict_learn(models, json.loads(message.value()))
            producer.produce(output, json.dumps(prediction), message.key())
        producer.poll(0)
        left -= len(messages)
    assert producer.flush(60) == 0
    consumer.close()


if __name__ == "__main__":
    kafka_loop(*sys.argv[1:])
