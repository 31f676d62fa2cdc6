"""`livefit reset`."""

import logging
import sys

from livefit.errors import LivefitError
from livefit_worker.admin.reset import reset, reset_models
from livefit_worker.kafka.cluster import connect
from livefit_worker.runtime.names import Names
from livefit_worker.settings.commands import ResetSettings

log = logging.getLogger(__name__)


def main(settings: ResetSettings) -> None:
    names = Names(settings.name)
    what = "the models and offsets" if settings.key is None else f"model {settings.key!r}"
    what = "the models" if settings.keep_offsets and settings.key is None else what
    if sys.stdin.isatty() and not settings.yes:
        print(f"Delete {what} of {settings.name!r}? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise LivefitError("nothing was deleted")
    with connect(settings) as cluster:
        if settings.key is None and not settings.keep_offsets:
            reset(cluster, names)
        else:
            reset_models(cluster, names, settings.key)
    log.info("deleted %s; %s and %s stay", what, names.predictions, names.rejects)
