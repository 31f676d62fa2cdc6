"""Connections. Importing this changes how every kafka-python client in the process reads."""

import contextlib
import io
import logging
from collections.abc import Callable, Iterator
from typing import Any

from kafka import KafkaAdminClient
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.protocol import parser

RECEIVE_BYTES = 1 << 20


class _Frame(io.BytesIO):
    """Stands in for `KafkaBytes`, which zeroes a response and then copies it three times."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __len__(self) -> int:
        return self._size

    def read(self, size: int | None = -1) -> Any:
        """The body is read whole, by a decoder that takes a view."""
        return self.getbuffer()[self.tell() :] if size == -1 else super().read(size)


def _receive_more_at_once(transport: Any) -> tuple[bytes, Exception | None]:
    """The original reads 4,096 bytes at a time. It still deals with every error."""
    with contextlib.suppress(OSError):
        if data := transport._sock.recv(RECEIVE_BYTES):
            return data, None
    return _receive(transport)


def _receive_last_words(transport: Any) -> tuple[bytes, Exception | None]:
    """The original drops what came just before a disconnection, such as why a login failed."""
    data, error = _receive_securely(transport)
    return data, None if data else error


_receive: Callable[[Any], tuple[bytes, Exception | None]] = KafkaTCPTransport._sock_recv
_receive_securely: Callable[[Any], tuple[bytes, Exception | None]] = KafkaSSLTransport._sock_recv
KafkaTCPTransport._sock_recv, KafkaSSLTransport._sock_recv = (
    _receive_more_at_once,
    _receive_last_words,
)
parser.KafkaBytes = _Frame


def forget_roles(admin: KafkaAdminClient) -> None:
    """It would ask the same coordinator and controller for ever, though they had died or moved."""
    admin._manager.cluster._coordinators.clear()
    admin._controller_id = None


@contextlib.contextmanager
def connection_failures() -> Iterator[list[Exception]]:
    """A client that cannot connect only says that it timed out. Its log has the causes."""
    failures, logger = list[Exception](), logging.getLogger("kafka.net.manager")

    def keep(record: logging.LogRecord) -> bool:
        failures.extend(part for part in record.args or () if isinstance(part, Exception))
        return False

    logger.addFilter(keep)
    logger.setLevel(logging.WARNING)
    try:
        yield failures
    finally:
        logger.setLevel(logging.NOTSET)
        logger.removeFilter(keep)
