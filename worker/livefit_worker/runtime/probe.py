"""Asking Kafka how far the input goes, which also shows whether Kafka answers at all.

An idle consumer cannot tell a quiet topic from a dead broker, and a busy or stuck one has no fresh
end offsets. So threads of their own ask, whatever the worker is doing.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator

from kafka import TopicPartition

from livefit_worker.kafka.cluster import LATEST, connect
from livefit_worker.runtime.context import WorkerContext
from livefit_worker.runtime.health import MAX_UNANSWERED_S, Health
from livefit_worker.runtime.state import positions

PROBE_INTERVAL_S = 2


@contextlib.contextmanager
def probing(context: WorkerContext) -> Iterator[None]:
    """Keep a worker's end offsets fresh, through a client that nothing else waits on."""
    settings, definition, health = context.settings, context.definition, context.health
    first_partition = TopicPartition(definition.topic, 0)

    def probe(done: threading.Event) -> None:
        while not done.wait(PROBE_INTERVAL_S):
            # Whatever goes wrong, it is no answer, and `expecting_answers` reports that.
            with contextlib.suppress(Exception), connect(settings) as cluster:
                while not done.is_set():
                    tps = list(positions(definition.topics, health.progress)) or [first_partition]
                    health.note_ends(cluster.list_offsets(tps, LATEST))
                    cluster.group_offsets(context.names.group)  # its coordinator must answer too
                    if cluster.topic_id(context.names.state) != context.state_id:
                        context.has_lost_its_state.set()
                    health.note_answer()
                    done.wait(PROBE_INTERVAL_S)

    with _alongside(probe), expecting_answers(settings.brokers, health):
        yield


@contextlib.contextmanager
def expecting_answers(brokers: str, health: Health) -> Iterator[None]:
    """Raise an alarm while no answer is noted. A question to a dead broker may hang for long."""

    def watch(done: threading.Event) -> None:
        while not done.wait(1):
            if health.is_answered:
                health.clear_alarm("kafka")
            else:
                problem = (
                    f"Kafka at {brokers} has not answered for {MAX_UNANSWERED_S} s: trying again"
                )
                health.raise_alarm("kafka", problem)

    health.note_answer()
    with _alongside(watch):
        yield


@contextlib.contextmanager
def _alongside(task: Callable[[threading.Event], None]) -> Iterator[None]:
    threading.Thread(target=task, args=(done := threading.Event(),), daemon=True).start()
    try:
        yield
    finally:
        done.set()
