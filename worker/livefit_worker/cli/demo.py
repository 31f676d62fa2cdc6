"""`livefit demo`."""

import contextlib
import logging
import tempfile
import threading
from pathlib import Path

from livefit_worker.cli import replay, show
from livefit_worker.cli.children import dashboard_process
from livefit_worker.cli.signals import stop_on_signal
from livefit_worker.kafka.cluster import Cluster, connect
from livefit_worker.kafka.reader import Reader
from livefit_worker.local import demos
from livefit_worker.local.broker import local_kafka
from livefit_worker.runtime import worker
from livefit_worker.runtime.names import Names
from livefit_worker.settings.cluster import ClusterSettings
from livefit_worker.settings.commands import (
    DashboardSettings,
    DemoSettings,
    ReplaySettings,
    RunSettings,
    ShowSettings,
)

log = logging.getLogger(__name__)

PREDICTIONS_SHOWN = 3
SEND_INTERVAL_S = 0.1


def main(settings: DemoSettings) -> None:
    demo = demos.stocks() if settings.data == "stocks" else demos.sensors()
    if settings.csv:
        print(demo.rows.write_csv(), end="")
        return
    log.info("%s\n", demo.story)
    if settings.kafka:
        _through_kafka(demo, settings)
        return
    with tempfile.TemporaryDirectory() as folder:
        demo.rows.write_csv(file := Path(folder, f"{settings.data}.csv"))
        live = {} if settings.no_dashboard else {"dashboard": True, "speed": demo.rows_per_s}
        replay.main(
            ReplaySettings.model_validate(dict(settings) | demo.options | live | {"file": file})
        )


def _through_kafka(demo: demos.Demo, settings: DemoSettings) -> None:
    log.info("starting a local Apache Kafka")
    stop, topic = stop_on_signal(), str(settings.data)
    with contextlib.ExitStack() as stack:
        kafka = stack.enter_context(local_kafka())
        cluster = stack.enter_context(connect(ClusterSettings(brokers=kafka.brokers)))
        cluster.admin.create_topics([topic], wait_for_metadata=True)
        given = dict(settings) | demo.options | {"brokers": kafka.brokers, "topic": topic}
        feeder = threading.Thread(target=_feed, args=(cluster, topic, demo, settings, stop))
        feeder.start()
        stack.callback(feeder.join)
        stack.callback(stop.set)
        if settings.no_dashboard:
            feeder.join()
        else:
            stack.enter_context(dashboard_process(DashboardSettings.model_validate(given)))
            log.info("Ctrl-C stops it, and prints the predictions read back")
        worker.run(RunSettings.model_validate(given | {"until_end": settings.no_dashboard}), stop)

        with Reader(cluster, cluster.partitions(topic := Names(topic).predictions)) as reader:
            predictions = [m for _, records in reader.to_end() for m in records.values.to_list()]
        print(f"\n{len(predictions):,} predictions read back from {topic}, ending in:")
        print(b"\n".join(predictions[-PREDICTIONS_SHOWN:]).decode(), end="\n\n")
        show.main(ShowSettings(brokers=kafka.brokers, name=settings.data))


def _feed(
    cluster: Cluster, topic: str, demo: demos.Demo, settings: DemoSettings, stop: threading.Event
) -> None:
    with contextlib.closing(cluster.producer(linger_ms=20)) as producer:
        for rows in demo.rows.iter_slices(round(demo.rows_per_s * SEND_INTERVAL_S)):
            for message in rows.write_ndjson().splitlines():
                producer.send(topic, message.encode())
            if stop.wait(0 if settings.no_dashboard else SEND_INTERVAL_S):
                return
