"""Putting the dashboard together."""

import contextlib
import logging
import socket
from collections.abc import Iterator

from livefit_worker.kafka.vitals import Vitals
from livefit_worker.settings.web import WebSettings
from livefit_worker.web.api import add_dashboard
from livefit_worker.web.board import Board
from livefit_worker.web.listening import address_of
from livefit_worker.web.monitoring import add_monitoring
from livefit_worker.web.server import new_app, serving

log = logging.getLogger(__name__)


@contextlib.contextmanager
def dashboard(
    board: Board, settings: WebSettings, listener: socket.socket, vitals: Vitals | None = None
) -> Iterator[None]:
    app = new_app()
    add_dashboard(app, board)
    if vitals:
        add_monitoring(app, vitals)
    with serving(app, settings, listener):
        log.info("dashboard: %s", address_of(listener))
        yield
