"""How much memory the models of this process may take."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

import psutil

from livefit.errors import Circumstance, LivefitError

IDLE_BYTES, BUSY_BYTES = 400_000_000, 750_000_000
"""What a worker needs beside its models: to restore them, and to clear a backlog."""
SHARE_OF_REST, LEAST_SHARE = 0.75, 0.125


class MemoryShortage(Circumstance):
    """A reason to reject a row that would take the models past their bound."""


class StateTooLargeError(LivefitError):
    """Stored models would not fit in this process."""


def shortage(bound: int, need: str) -> MemoryShortage:
    problem = f"the row needs {need}, and the models may take only {bound / 1e6:,.0f} MB"
    return MemoryShortage(f"{problem}: raise --max-memory")


def default_bound(processes: int = 1) -> int:
    """The bound for each of so many processes that share the memory."""
    each = limit() / processes
    return int(max(SHARE_OF_REST * (each - BUSY_BYTES), LEAST_SHARE * each))


@functools.cache
def limit(root: Path = Path("/")) -> int:
    """The least of the machine's memory, the container's and the process's own limits."""
    limits = [psutil.virtual_memory().total, *_container_limits(root)]
    if psutil.LINUX:
        limits += (psutil.Process().rlimit(r)[0] for r in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA))
    return min(size for size in limits if size > 0)


def _container_limits(root: Path) -> Iterator[int]:
    """A control group is bound by those above it too. Versions 1 and 2 name their files apart."""
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, path = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for group in (Path(path), *Path(path).parents):
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                yield int(Path(f"{root}/sys/fs/cgroup/{controllers}{group}", name).read_text())
