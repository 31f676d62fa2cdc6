"""Notices on stderr: plain lines for people, or JSON for a service's log collector."""

import json
import logging
import sys
from datetime import UTC, datetime


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {"time": time, "level": record.levelname.lower(), "pid": record.process}
        return json.dumps(fields | {"message": super().format(record)})


def set_up_logging(structured: bool) -> None:
    """Even a service writes plain lines to a terminal."""
    handler = logging.StreamHandler()
    if structured and not sys.stderr.isatty():
        handler.setFormatter(_JsonFormatter())
    logging.basicConfig(format="%(message)s", handlers=[handler])
    for package in ("livefit", "livefit_worker"):
        logging.getLogger(package).setLevel(logging.INFO)
    # kafka-python logs every retry as an error. What matters reaches us as an exception.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
