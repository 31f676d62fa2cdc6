"""`livefit run`."""

import contextlib
import logging
import sys

from livefit.memory import default_bound
from livefit_worker.cli.children import dashboard_process, further_workers
from livefit_worker.cli.signals import stop_on_signal
from livefit_worker.runtime import worker
from livefit_worker.runtime.health import Health
from livefit_worker.settings.commands import DashboardSettings, RunSettings
from livefit_worker.web.listening import address_of, listen

log = logging.getLogger(__name__)

SWITCH_INTERVAL_S = 0.0005
"""The threads that serve sockets need the interpreter briefly, but soon."""


def main(settings: RunSettings) -> None:
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    if settings.workers > 1 and not settings.max_memory:
        settings = settings.model_copy(update={"max_memory": default_bound(settings.workers)})
    stop, health = stop_on_signal(), Health()
    with contextlib.ExitStack() as stack:
        if settings.metrics_port is not None:
            from livefit_worker.web import monitoring, server

            monitoring.add_monitoring(app := server.new_app(), health)
            listener = stack.enter_context(listen(settings.host, settings.metrics_port))
            stack.enter_context(server.serving(app, settings, listener))
            log.info("metrics: %smetrics", address_of(listener))
        if settings.dashboard:
            watching = DashboardSettings.model_validate(dict(settings))
            stack.enter_context(dashboard_process(watching, structured=True))
        stack.enter_context(further_workers(settings, stop))
        worker.run(settings, stop, health)
