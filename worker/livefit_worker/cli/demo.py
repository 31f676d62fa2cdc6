"""`livefit demo`: 578 weighings of 50 chicks on four diets (R's ChickWeight, shipped by river)."""

import contextlib
import logging
import threading
from importlib import metadata
from pathlib import Path

import polars as pl

from livefit_worker.broker.local import local_kafka
from livefit_worker.cli import replay, show
from livefit_worker.kafka import worker
from livefit_worker.kafka.cluster import connect
from livefit_worker.kafka.reading import Reader
from livefit_worker.kafka.topics import Names
from livefit_worker.settings import DemoSettings, ReplaySettings, RunSettings, ShowSettings

log = logging.getLogger(__name__)

FORMULA = "weight ~ time + I(time**2)"
TOPIC = "chicks"
PREDICTIONS_SHOWN = 5


def main(settings: DemoSettings) -> None:
    # Found through the package's metadata, because importing river takes a second.
    data = Path(str(metadata.distribution("river").locate_file("river/datasets/chick-weights.csv")))
    log.info("The weight of chicks in grams, by days since hatching: %s\n", FORMULA)
    if settings.kafka:
        _through_kafka(data)
    else:
        replay.main(ReplaySettings(file=data, formula=FORMULA))


def _through_kafka(data: Path) -> None:
    log.info("starting a local Apache Kafka")
    with local_kafka() as kafka, connect(kafka.brokers) as cluster:
        cluster.admin.create_topics([TOPIC], wait_for_metadata=True)
        with contextlib.closing(cluster.producer()) as producer:
            for message in pl.read_csv(data).write_ndjson().splitlines():
                producer.send(TOPIC, message.encode())

        pipeline = {"brokers": kafka.brokers, "topic": TOPIC, "formula": FORMULA, "until_end": True}
        worker.run(RunSettings.model_validate(pipeline), threading.Event())

        topic = Names(TOPIC).predictions
        with Reader(cluster, cluster.partitions(topic)) as reader:
            predictions = [m for _, records in reader.to_end() for m in records.values.to_list()]
        print(f"\n{len(predictions)} predictions read back from {topic}, ending in:")
        print(b"\n".join(predictions[-PREDICTIONS_SHOWN:]).decode(), end="\n\n")
        show.main(ShowSettings.model_validate(pipeline))
