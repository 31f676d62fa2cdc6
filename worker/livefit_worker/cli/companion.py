"""A worker's dashboard, in a process of its own so that no browser can slow the worker."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator

from livefit_worker.cli.main import reporting_errors, set_up_logging
from livefit_worker.settings import DashboardSettings

NICENESS = 10
EXIT_WAIT_S = 3


@contextlib.contextmanager
def dashboard_process(settings: DashboardSettings) -> Iterator[None]:
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(settings,))
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join(EXIT_WAIT_S)


def _serve(settings: DashboardSettings) -> None:
    os.nice(NICENESS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    set_up_logging()
    from livefit_worker.cli.dashboard import watch

    reporting_errors(lambda: watch(settings, threading.Event(), patient=True))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
