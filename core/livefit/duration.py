"""How much a model remembers."""

import re
from typing import Annotated, Any, NamedTuple, Self

from pydantic import PlainSerializer, PlainValidator

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 0.001}


class Duration(NamedTuple):
    """A number of rows, or of seconds."""

    size: float
    is_time: bool

    @classmethod
    def parse(cls, given: Any) -> Self:
        if isinstance(given, cls):
            return given
        match = re.fullmatch(r"(\d{1,12}(?:\.\d*)?) ?(ms|min|[wdhms]|)", str(given).strip())
        if not match or float(match[1]) < (0.001 if match[2] else 1):
            raise ValueError("should be rows, such as 500, or a time, such as 90s, 15m, 2h or 7d")
        return cls(float(match[1]) * _SECONDS.get(match[2].replace("min", "m"), 1), bool(match[2]))

    def __str__(self) -> str:
        if not self.is_time:
            return f"{self.size:.15g}"
        unit = next((unit for unit, size in _SECONDS.items() if self.size % size == 0), "ms")
        return f"{self.size / _SECONDS[unit]:.9f}".rstrip("0").rstrip(".") + unit


def require_time(span: Duration | None) -> Duration | None:
    if span and not span.is_time:
        raise ValueError("should be a time, such as 2h or 7d")
    return span


DurationOption = Annotated[Duration, PlainValidator(Duration.parse), PlainSerializer(str)]
