"""Serving HTTP on a second thread, to loopback or to those who have the token."""

import base64
import contextlib
import logging
import secrets
import socket
import threading
from collections.abc import Iterator
from importlib import metadata

import uvicorn
from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from livefit_worker.settings.web import WebSettings, is_loopback

MAX_BODY_BYTES = 1 << 20
OPEN_PATHS = ("/healthz", "/readyz", "/metrics")
_SAFETY_HEADERS = {
    "content-security-policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
}


def new_app() -> FastAPI:
    # FastAPI's own documentation pages load their scripts from a CDN.
    return FastAPI(
        title="livefit", version=metadata.version("livefit"), docs_url=None, redoc_url=None
    )


class Guard:
    """Lets a request through only from loopback, or with the token."""

    def __init__(self, app: ASGIApp, settings: WebSettings) -> None:
        self._app, self._is_local = app, is_loopback(settings.host)
        self._token = settings.token.get_secret_value().encode() if settings.token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SAFETY_HEADERS)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_safely)

    def _refusal(self, scope: Scope) -> PlainTextResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # Another site's page can reach loopback by pointing its own name there.
        if self._is_local and not (is_loopback(host) or is_loopback(host.rpartition(":")[0])):
            return PlainTextResponse("this server answers only to localhost", 400)
        needs_token = scope["path"] not in OPEN_PATHS and (self._token or not self._is_local)
        if needs_token and not self._has_token(headers.get("authorization", "")):
            challenge = {"www-authenticate": 'Basic realm="livefit: the password is the token"'}
            return PlainTextResponse("a token is needed", 401, challenge)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return PlainTextResponse(f"a body must state its length, up to {MAX_BODY_BYTES:,}", 413)
        return None

    def _has_token(self, authorization: str) -> bool:
        scheme, _, given = authorization.encode("latin-1").partition(b" ")
        if scheme.lower() == b"basic":
            with contextlib.suppress(ValueError):
                given = base64.b64decode(given).partition(b":")[2]
        return self._token is not None and secrets.compare_digest(given, self._token)


@contextlib.contextmanager
def serving(app: FastAPI, settings: WebSettings, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        Guard(app, settings),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=0,  # event streams never end by themselves
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        logging.getLogger("uvicorn.error").disabled = True  # it reports each stream that it cuts
        server.should_exit = True
        thread.join()
