"""A worker's dashboard, in a process of its own so that no browser can slow the worker."""

import contextlib
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Iterator

from livefit_worker.cli.main import load_command, reporting_errors, set_up_logging
from livefit_worker.settings.commands import DashboardSettings
from livefit_worker.web.listening import listen

NICENESS = 19
EXIT_WAIT_S = 3


@contextlib.contextmanager
def dashboard_process(settings: DashboardSettings) -> Iterator[None]:
    with listen(settings.host, settings.http_port) as listener:
        process = multiprocessing.get_context("spawn").Process(
            target=_serve, args=(settings, listener)
        )
        # Ctrl-C is for the worker. An ignored signal stays ignored in a child.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        process.start()
        signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        process.kill()
        process.join(EXIT_WAIT_S)


def _serve(settings: DashboardSettings, listener: socket.socket) -> None:
    os.nice(NICENESS)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    set_up_logging()
    watch = load_command("dashboard").watch
    reporting_errors(lambda: watch(settings, listener, threading.Event(), patient=True))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
