"""Frames as backlogs on several partitions, and the predictions that come of them."""

import json

import polars as pl

from tests.support.streams import wait_until


def dealt(frame, partitions):
    return frame.with_columns(partition=pl.int_range(pl.len()) % partitions)


def send(stream, frame, stamps=False, producer=None, first_id=0):
    """Each row to its `partition`; with `stamps`, its time is the message's too."""
    producer = stream.producer() if producer is None else producer
    for row in frame.with_row_index("id", first_id).to_dicts():
        stamp = {"timestamp": round(1000 * row["t"])} if stamps else {}
        producer.produce(stream.topic, json.dumps(row), partition=row["partition"], **stamp)
        producer.poll(0)
    assert producer.flush(30) == 0


def meet_backlog(stream, frame, start_worker, workers, first_id=0):
    """A transaction makes it a backlog for workers that are there already. Returns their health."""
    producer = stream.producer({"transactional.id": stream.topic})
    producer.init_transactions()
    producer.begin_transaction()
    send(stream, frame, producer=producer, first_id=first_id)
    healths = [start_worker() for _ in range(workers)]
    wait_until(
        lambda: (
            all(health.progress for health in healths)
            and sorted(len(health.progress) for health in healths) == stream.members()
        )
    )
    producer.commit_transaction()
    wait_until(lambda: predicted(healths) == first_id + len(frame))
    return healths


def predicted(healths):
    return sum(done.predictions for health in healths for done in health.progress.values())


def published(stream):
    predictions = pl.DataFrame(stream.read(".predictions"), infer_schema_length=None)
    return predictions.sort(pl.col("id").cast(int))


def error(predictions, chosen=True):
    errors = pl.col("actual") - pl.col("prediction")
    return predictions.filter(chosen).select(errors.abs().mean()).item()
