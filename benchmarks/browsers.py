"""Stand-ins for a browser: each makes the page's requests until the worker ends."""

import contextlib
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import httpx

LIST_INTERVAL_S = 2


def _count_views(address: str) -> int:
    listed, views = 0.0, 0
    with (
        httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
        contextlib.suppress(httpx.TransportError),  # the worker takes its dashboard with it
        client.stream("GET", "api/events") as events,
    ):
        for line in events.iter_lines():
            views += '"equation":' in line
            if time.monotonic() - listed > LIST_INTERVAL_S:
                listed = time.monotonic()
                client.get("api/models")
    return views


@contextlib.contextmanager
def watching(address: str) -> Iterator[None]:
    with ThreadPoolExecutor(1) as thread:
        views = thread.submit(_count_views, address)
        yield
    assert views.result()


@contextlib.contextmanager
def stalled(address: str) -> Iterator[None]:
    url = httpx.URL(address)
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.connect((url.host, url.port))
        connection.sendall(b"GET /api/events HTTP/1.1\r\nhost: localhost\r\n\r\n")
        yield


BROWSERS = {browser.__name__: browser for browser in (watching, stalled)}
