"""`livefit run`."""

from livefit_worker.cli.signals import stop_on_signal
from livefit_worker.kafka import worker
from livefit_worker.settings import RunSettings


def main(settings: RunSettings) -> None:
    worker.run(settings, stop_on_signal())
