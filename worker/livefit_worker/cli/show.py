"""`livefit show`."""

import sys

from livefit.errors import LivefitError
from livefit_worker.cli.report import print_models
from livefit_worker.kafka.cluster import connect
from livefit_worker.runtime.names import Names
from livefit_worker.runtime.recovery import Committed
from livefit_worker.runtime.state import describe
from livefit_worker.settings.commands import ShowSettings


def main(settings: ShowSettings) -> None:
    with connect(settings) as cluster:
        committed = Committed(cluster, Names(settings.name))
    keys, progress = committed.engine.keys(), committed.progress.values()
    if settings.key is not None:
        if settings.key not in keys:
            raise LivefitError(f"no model has the key {settings.key!r}: omit --key to list them")
        keys = [settings.key]
    print_models(committed.engine, keys, settings)
    if settings.as_json:
        print(describe(progress), file=sys.stderr)
    else:
        print("", describe(progress), sep="\n")
