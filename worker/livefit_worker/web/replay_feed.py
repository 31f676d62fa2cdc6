"""Feeding the dashboard from a replay in this process."""

import time

import numpy as np

from livefit_worker.columns.batch import Batch
from livefit_worker.files.replay import Replay
from livefit_worker.web.activity import MAX_REJECTS
from livefit_worker.web.dashboard_state import DashboardState

TURN_S = 0.1
"""About how long a step may keep the lock from the API."""
FIRST_STEP_ROWS = 1_000


def feed(state: DashboardState, replay: Replay) -> None:
    size = FIRST_STEP_ROWS
    for rows, labels in replay.pairs:
        if rows is None or labels:  # the two must be taken together
            _step(state, replay, rows, labels)
            continue
        done = 0
        while done < rows.count:
            part = rows.take(np.arange(done, min(done + size, rows.count)))
            started = time.monotonic()
            _step(state, replay, part, None)
            done += part.count
            size = max(int(part.count * TURN_S / (time.monotonic() - started)), FIRST_STEP_ROWS)
    with state.lock:
        replay.finish()
        state.finished = True
        state.note_change()


def _step(state: DashboardState, replay: Replay, rows: Batch | None, labels: Batch | None) -> None:
    time.sleep(0.002)  # locks are not fair: let a waiting request in
    with state.lock:
        outcome, summary = replay.step(rows, labels), replay.summary
        state.activity.note_totals(
            summary.read, summary.statistics.learnt, summary.rejected.total()
        )
        state.activity.note_predictions(outcome.predictions)
        for index, reason in list(outcome.rejects.items())[-MAX_REJECTS:]:
            assert rows
            state.activity.note_reject(reason, rows.original(index).decode(errors="replace"))
        state.note_change()
