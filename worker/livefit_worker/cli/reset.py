"""`livefit reset`."""

import logging
import sys

from livefit.errors import LivefitError
from livefit_worker.kafka.cluster import connect
from livefit_worker.kafka.topics import Names, reset
from livefit_worker.settings import ResetSettings

log = logging.getLogger(__name__)


def main(settings: ResetSettings) -> None:
    names = Names(settings.name)
    if sys.stdin.isatty() and not settings.yes:
        print(
            f"Delete the models of {settings.name!r}? [y/N] ", end="", file=sys.stderr, flush=True
        )
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise LivefitError("nothing was deleted")
    with connect(settings.brokers) as cluster:
        reset(cluster, names)
    log.info("deleted the models and offsets; %s and %s stay", names.predictions, names.rejects)
