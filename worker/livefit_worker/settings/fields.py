"""What a source is asked to read."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

MESSAGE_KEY, MESSAGE_TIME = "@key", "@time"
KeyFormat = Literal["auto", "text", "long", "int"]


@dataclass(frozen=True)
class Fields:
    """Fields by name. Those that are neither texts nor times are numbers."""

    names: list[str]
    texts: Collection[str] = ()
    times: Collection[str] = ()
    marked: Collection[str] = ()
    """Numbers among which a text may stand for a missing value."""
    optional: Collection[str] = ()
    """Those that a table may lack."""
    key_format: KeyFormat = "auto"

    @property
    def needed(self) -> list[str]:
        return [name for name in self.names if name not in self.optional]

    def is_number(self, name: str) -> bool:
        return name not in self.texts and name not in self.times

    def is_read_as_text(self, name: str) -> bool:
        return not self.is_number(name) or name in self.marked
