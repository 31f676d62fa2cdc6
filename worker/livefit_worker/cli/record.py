"""`livefit record`."""

import logging

from livefit.errors import LivefitError
from livefit.text import counted
from livefit_worker.admin.record import record
from livefit_worker.cli.signals import stop_on_signal
from livefit_worker.kafka.cluster import connect
from livefit_worker.settings.commands import RecordSettings

log = logging.getLogger(__name__)


def main(settings: RecordSettings) -> None:
    if settings.out.exists():
        raise LivefitError(
            f"{settings.out} exists, and a recording may not be had again: choose another --out"
        )
    with connect(settings) as cluster:
        count = record(cluster, settings, stop_on_signal())
    log.info("saved %s in %s", counted(count, "record"), settings.out)
