"""Putting the dashboard together."""

import contextlib
import logging
import socket
from collections.abc import Iterator

from livefit_worker.runtime.health import Health
from livefit_worker.settings.web import WebSettings
from livefit_worker.web.api import add_dashboard
from livefit_worker.web.dashboard_state import DashboardState
from livefit_worker.web.listening import address_of
from livefit_worker.web.monitoring import add_monitoring
from livefit_worker.web.server import new_app, serving

log = logging.getLogger(__name__)


@contextlib.contextmanager
def dashboard(
    state: DashboardState,
    settings: WebSettings,
    listener: socket.socket,
    health: Health | None = None,
) -> Iterator[None]:
    app = new_app()
    add_dashboard(app, state)
    if health:
        add_monitoring(app, health)
    with serving(app, settings, listener):
        log.info("dashboard: %s", address_of(listener))
        yield
