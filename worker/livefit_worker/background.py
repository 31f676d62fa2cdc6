"""Overlapping the reading and the writing of batches with their learning."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

MAX_QUEUED_TASKS = 16


class Background:
    """Runs tasks in order on a second thread. No task starts after one that failed."""

    def __init__(self, most_queued: int = MAX_QUEUED_TASKS) -> None:
        self._thread, self._most_queued = ThreadPoolExecutor(1), most_queued
        self._queued: deque[Future[None]] = deque()
        self._last: Future[None] | None = None

    def start[**Arguments](
        self, task: Callable[Arguments, object], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[None]:
        def run(previous: Future[None] | None) -> None:
            if previous:
                previous.result()
            task(*args, **kwargs)

        self.wait(leave=self._most_queued - 1)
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


def read_ahead[Item](items: Iterator[Item]) -> Generator[Item]:
    """While one item is in use, a second thread makes the next. None is not an item."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
