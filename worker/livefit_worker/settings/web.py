"""Serving HTTP."""

import contextlib
import ipaddress
from typing import Annotated, Self

from pydantic import Field, model_validator

from livefit.errors import LivefitError
from livefit_worker.settings.base import Password, Settings


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


class WebSettings(Settings):
    """Where HTTP is served, and to whom."""

    host: str = "127.0.0.1"
    """the address to serve HTTP on; any but loopback needs a token"""
    http_port: int = Field(8750, ge=0, le=65535)
    """the dashboard's port; 0 takes any free one"""
    token: Annotated[Password, Field(min_length=1)] | None = None
    """the dashboard's password, best given as LIVEFIT_TOKEN"""

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if getattr(self, "dashboard", True) and not self.token and not is_loopback(self.host):
            raise LivefitError(f"a dashboard on {self.host} needs a token: set LIVEFIT_TOKEN")
        return self


class MayHaveDashboard(WebSettings):
    """For a command that serves the dashboard only when asked."""

    dashboard: bool = False
    """serve the live dashboard too"""
