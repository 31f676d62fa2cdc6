"""Stopping cleanly."""

import signal
import threading

_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP", "SIGBREAK")
"""Windows has the last in place of SIGHUP."""


def stop_on_signal() -> threading.Event:
    """An event that SIGTERM, SIGHUP or Ctrl-C sets. A second signal ends the process at once."""
    stop = threading.Event()

    def handle(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # The interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handle)
    return stop
