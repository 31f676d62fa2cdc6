"""Overlapping the writing of one batch with the learning of the next."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec

Arguments = ParamSpec("Arguments")


class Background:
    """Runs one task at a time on a second thread. No task starts after one that failed."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._last: Future[object] | None = None

    def start(
        self, task: Callable[Arguments, object], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> None:
        self.wait()
        self._last = self._thread.submit(task, *args, **kwargs)

    def wait(self) -> None:
        """Raises what the last task raised."""
        if self._last:
            self._last.result()

    def close(self) -> None:
        self._thread.shutdown()
