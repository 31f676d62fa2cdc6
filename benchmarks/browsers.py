"""Stand-ins for a browser: each makes the page's requests until the worker ends."""

import contextlib
import socket
import subprocess
import time

import httpx

LIST_INTERVAL_S = 2


def closed(address: str, worker: subprocess.Popen) -> None:
    worker.wait()


def watching(address: str, worker: subprocess.Popen) -> None:
    listed, views = 0.0, 0
    with (
        httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
        contextlib.suppress(httpx.TransportError),  # the worker takes its dashboard with it
        client.stream("GET", "api/events") as events,
    ):
        for line in events.iter_lines():
            views += '"equation":"y =' in line
            if time.monotonic() - listed > LIST_INTERVAL_S:
                listed = time.monotonic()
                client.get("api/models")
    assert views >= 3


def stalled(address: str, worker: subprocess.Popen) -> None:
    url = httpx.URL(address)
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.connect((url.host, url.port))
        connection.sendall(b"GET /api/events HTTP/1.1\r\nhost: localhost\r\n\r\n")
        worker.wait()


BROWSERS = {browser.__name__: browser for browser in (closed, watching, stalled)}
