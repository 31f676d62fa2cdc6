"""`livefit dashboard`."""

import socket
import threading

from livefit_worker.cli.signals import stop_on_signal
from livefit_worker.kafka.cluster import connect
from livefit_worker.runtime.names import Names, no_such_pipeline
from livefit_worker.runtime.restorer import stored_definition
from livefit_worker.settings.commands import DashboardSettings
from livefit_worker.web.dashboard import dashboard
from livefit_worker.web.kafka_feed import KafkaFeed
from livefit_worker.web.listening import listen

DEFINITION_WAIT_S = 0.5


def main(settings: DashboardSettings) -> None:
    with listen(settings.host, settings.http_port) as listener:
        watch(settings, listener, stop_on_signal())


def watch(
    settings: DashboardSettings,
    listener: socket.socket,
    stop: threading.Event,
    patient: bool = False,
) -> None:
    """When `patient`, the pipeline's first worker may still be to come."""
    names = Names(settings.name)
    with connect(settings) as cluster:
        while (definition := stored_definition(cluster, names)) is None:
            if not patient and not cluster.partitions(names.state):
                raise no_such_pipeline(cluster, names)
            if stop.wait(DEFINITION_WAIT_S):
                return
        feed = KafkaFeed(cluster, names, definition)
        with dashboard(feed.state, settings, listener, feed.health):
            feed.run(stop)
