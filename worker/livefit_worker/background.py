"""Overlapping the writing of earlier batches with the learning of the next."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec

Arguments = ParamSpec("Arguments")

MAX_QUEUED_TASKS = 8


class Background:
    """Runs tasks in order on a second thread. No task starts after one that failed."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._queued: deque[Future[None]] = deque()
        self._last: Future[None] | None = None

    def start(
        self, task: Callable[Arguments, object], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[None]:
        def run(previous: Future[None] | None) -> None:
            if previous:
                previous.result()
            task(*args, **kwargs)

        self.wait(leave=MAX_QUEUED_TASKS - 1)
        self._last = self._thread.submit(run, self._last)
        self._queued.append(self._last)
        return self._last

    def wait(self, leave: int = 0) -> None:
        """Until no more than so many tasks are unfinished. Raises what any task has raised."""
        while len(self._queued) > leave or (self._queued and self._queued[0].done()):
            self._queued[0].result()
            self._queued.popleft()

    def close(self, finish: bool = True) -> None:
        self._thread.shutdown(cancel_futures=not finish)
