"""`livefit replay`."""

import sys
import time

from livefit_worker.cli.report import print_models
from livefit_worker.files.replay import replay
from livefit_worker.settings import ReplaySettings
from livefit_worker.tally import Tally


def main(settings: ReplaySettings) -> None:
    progress = Progress()
    try:
        models, tally = replay(settings, progress.show)
    finally:
        progress.clear()
    print_models(models, models.keys(), settings)
    lines = [tally.counts(), *tally.rejections()]
    if settings.as_json:
        print(*lines, sep="\n", file=sys.stderr)
    else:
        print("", *lines, sep="\n")


class Progress:
    """One line that rewrites itself on a terminal; elsewhere, a line now and then."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._interval_s = 0.2 if self._on_terminal else 5.0
        self._started = self._shown = time.monotonic()

    def show(self, tally: Tally) -> None:
        if (now := time.monotonic()) - self._shown >= self._interval_s:
            self._shown = now
            self.clear()
            line = f"{tally.counts()} ({tally.read / (now - self._started):,.0f} rows/s)"
            print(line, end="" if self._on_terminal else "\n", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._on_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
