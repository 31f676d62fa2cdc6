"""Notices on stderr: plain lines for people, or JSON for a service's log collector."""

import json
import logging
import sys
import threading
from datetime import UTC, datetime

from livefit.text import printable


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {"time": time, "level": record.levelname.lower(), "pid": record.process}
        return json.dumps(fields | {"message": super().format(record)})


def set_up_logging(structured: bool) -> None:
    """Even a service writes plain lines to a terminal."""
    handler = logging.StreamHandler()
    if _is_json(structured):
        handler.setFormatter(_JsonFormatter())
        logging.captureWarnings(True)
        sys.excepthook = lambda kind, error, traceback: _log_crash(error)
        threading.excepthook = lambda crash: _log_crash(crash.exc_value)
    logging.basicConfig(format="%(message)s", handlers=[handler])
    for package in ("livefit", "livefit_worker"):
        logging.getLogger(package).setLevel(logging.INFO)
    # kafka-python logs every retry as an error. What matters reaches us as an exception.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)


def report_fatal(message: str, structured: bool) -> None:
    """This may come before logging has been set up."""
    line = f"livefit: {printable(message)}"
    if _is_json(structured):
        line = _JsonFormatter().format(logging.makeLogRecord({"msg": line, "levelname": "ERROR"}))
    print(line, file=sys.stderr)


def _log_crash(error: BaseException | None) -> None:
    logging.getLogger("livefit").critical("an unexpected error", exc_info=error)


def _is_json(structured: bool) -> bool:
    return structured and not sys.stderr.isatty()
