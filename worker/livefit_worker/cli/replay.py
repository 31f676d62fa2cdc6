"""`livefit replay`."""

import contextlib
import logging
import signal
import sys
import threading
import time

import numpy as np

from livefit_worker.cli.report import print_models
from livefit_worker.files.replay import Replay
from livefit_worker.files.summary import Summary
from livefit_worker.settings.commands import ReplaySettings
from livefit_worker.web.listening import listen

log = logging.getLogger(__name__)


def main(settings: ReplaySettings) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that outputs are closed whole
    _keep_freed_memory()
    if settings.dashboard:
        _with_dashboard(settings)
        return
    with contextlib.ExitStack() as files, contextlib.closing(ProgressLine()) as progress:
        replay = Replay(settings, files)
        for rows, labels in replay.pairs:
            replay.step(rows, labels)
            progress.show(replay.summary)
        replay.finish()
    _report(replay, settings)


def _keep_freed_memory() -> None:
    """glibc keeps twice the largest block that it has freed, up to 32 MiB, for use again.

    Without this it may hand each batch's memory back to the system, at up to a fifth of the time.
    """
    np.empty(31 << 20, np.uint8)


def _with_dashboard(settings: ReplaySettings) -> None:
    from livefit_worker.web import replay_feed
    from livefit_worker.web.dashboard import dashboard
    from livefit_worker.web.dashboard_state import DashboardState

    with contextlib.ExitStack() as server, contextlib.suppress(KeyboardInterrupt):
        listener = server.enter_context(listen(settings.host, settings.http_port))
        with contextlib.ExitStack() as files:
            replay = Replay(settings, files)
            state = DashboardState(
                settings.file.stem, replay.engine, is_keyed=settings.key is not None
            )
            server.enter_context(dashboard(state, settings, listener))
            try:
                replay_feed.feed(state, replay)
            finally:
                if not state.finished and settings.save:
                    log.warning("stopped before the end, so %s was not written", settings.save)
        with state.lock:
            _report(replay, settings)
        log.info("\nThe dashboard stays up until Ctrl-C.")
        threading.Event().wait()


def _report(replay: Replay, settings: ReplaySettings) -> None:
    engine, summary = replay.engine, replay.summary
    print_models(engine, engine.keys(), settings)
    lines = [summary.counts(), *summary.rejections(engine.design.formula.features)]
    if settings.added_learners:
        costs = (f"{name} {1e6 * s / summary.read:.3g} µs" for name, s in engine.seconds.items())
        lines.append("Time for each row: " + ", ".join(costs))
    if settings.as_json:
        print(*lines, sep="\n", file=sys.stderr)
    else:
        print("", *lines, sep="\n")
    sys.stdout.flush()


class ProgressLine:
    """One line that rewrites itself on a terminal; elsewhere, a line now and then."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._interval_s = 0.2 if self._on_terminal else 5.0
        self._started = self._shown = time.monotonic()

    def show(self, summary: Summary) -> None:
        if (now := time.monotonic()) - self._shown >= self._interval_s:
            self._shown = now
            self.close()
            line = f"{summary.counts()} ({summary.read / (now - self._started):,.0f} rows/s)"
            print(line, end="" if self._on_terminal else "\n", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._on_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
