"""`livefit send`."""

import logging

from livefit.text import counted
from livefit_worker.admin.send import send
from livefit_worker.kafka.cluster import connect
from livefit_worker.settings.commands import SendSettings

log = logging.getLogger(__name__)


def main(settings: SendSettings) -> None:
    with connect(settings) as cluster:
        log.info("sent %s to %s", counted(send(cluster, settings), "message"), settings.topic)
