"""Feeding a board from a replay in this process."""

import time

import numpy as np

from livefit_worker.batch import Batch
from livefit_worker.files.replay import Replay
from livefit_worker.web.activity import MAX_REJECTS
from livefit_worker.web.board import Board

TURN_S = 0.1
"""About how long a step may keep the board from the API."""
FIRST_STEP_ROWS = 1_000


def feed(board: Board, replay: Replay) -> None:
    size = FIRST_STEP_ROWS
    for rows, labels in replay.pairs:
        if rows is None or labels:  # the two must be taken together
            _step(board, replay, rows, labels)
            continue
        done = 0
        while done < rows.count:
            part, started = (
                rows.take(np.arange(done, min(done + size, rows.count))),
                time.monotonic(),
            )
            _step(board, replay, part, None)
            done += part.count
            size = max(int(part.count * TURN_S / (time.monotonic() - started)), FIRST_STEP_ROWS)
    with board.lock:
        replay.finish()
        board.finished = True
        board.note_change()


def _step(board: Board, replay: Replay, rows: Batch | None, labels: Batch | None) -> None:
    time.sleep(0.002)  # locks are not fair: let a waiting request in
    with board.lock:
        outcome, tally = replay.step(rows, labels), replay.tally
        board.activity.note_totals(tally.read, tally.learnt, tally.rejected.total())
        board.activity.note_predictions(outcome.predictions)
        for index, reason in list(outcome.faults.items())[-MAX_REJECTS:]:
            assert rows
            board.activity.note_reject(reason, rows.original(index).decode(errors="replace"))
        board.note_change()
