"""`livefit broker`."""

import logging

from livefit_worker.cli.signals import stop_on_signal
from livefit_worker.local.broker import local_kafka
from livefit_worker.settings.commands import BrokerSettings

log = logging.getLogger(__name__)


def main(settings: BrokerSettings) -> None:
    stop = stop_on_signal()
    with local_kafka(settings.port, settings.nodes) as kafka:
        print(kafka.brokers, flush=True)
        log.info("Apache Kafka is ready. Ctrl-C stops it and deletes its data.")
        while not stop.wait(0.5):
            kafka.check()
