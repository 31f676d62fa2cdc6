"""Further workers and the dashboard, each in a process of its own."""

import contextlib
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

from livefit.errors import LivefitError
from livefit_worker.cli.logs import set_up_logging
from livefit_worker.cli.main import load_command, reporting_errors
from livefit_worker.settings.commands import DashboardSettings, RunSettings
from livefit_worker.web.listening import listen

NICENESS = 19
"""So that no browser can slow the worker."""


@contextlib.contextmanager
def dashboard_process(settings: DashboardSettings, structured: bool = False) -> Iterator[None]:
    with listen(settings.host, settings.http_port) as listener:
        process = _start(_watch, structured, settings, listener)
    try:
        yield
    finally:
        process.kill()
        process.join()


@contextlib.contextmanager
def further_workers(settings: RunSettings, stop: threading.Event) -> Iterator[None]:
    """All stop together. If one fails, `stop` is set."""
    processes = []
    for number in range(1, settings.workers):
        port = settings.metrics_port and settings.metrics_port + number
        own = settings.model_copy(update={"workers": 1, "dashboard": False, "metrics_port": port})
        processes.append(_start(_work, True, own))
    watcher = threading.Thread(target=_supervise, args=(processes, stop))
    watcher.start()
    try:
        yield
    except BaseException:
        stop.set()
        raise
    finally:
        watcher.join()
    for status in filter(None, (process.exitcode for process in processes)):
        if status != -signal.SIGTERM:
            raise LivefitError(f"one of the workers ended with status {status}")


def _supervise(processes: list[BaseProcess], stop: threading.Event) -> None:
    while running := [process for process in processes if process.exitcode is None]:
        if stop.is_set() or any(process.exitcode for process in processes):
            stop.set()
            for process in running:
                process.terminate()
            for process in running:
                process.join()
        wait([process.sentinel for process in running], 0.1)
    if any(process.exitcode for process in processes):
        stop.set()


def _start(task: Callable[..., None], structured: bool, *arguments: Any) -> BaseProcess:
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=_be_a_child, args=(task, structured, *arguments))
    # Ctrl-C is for the parent. An ignored signal stays ignored in a child.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    process.start()
    signal.signal(signal.SIGINT, handler)
    return process


def _be_a_child(task: Callable[..., None], structured: bool, *arguments: Any) -> None:
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    set_up_logging(structured)
    sys.exit(reporting_errors(lambda: task(*arguments), structured))


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _watch(settings: DashboardSettings, listener: socket.socket) -> None:
    if hasattr(os, "nice"):  # Windows has none
        os.nice(NICENESS)
    load_command("dashboard").watch(settings, listener, threading.Event(), patient=True)


def _work(settings: RunSettings) -> None:
    load_command("run").main(settings)
