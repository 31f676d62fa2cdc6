"""Feeding a board from a replay in this process."""

import time

from livefit_worker.batch import Batch
from livefit_worker.files.replay import Replay
from livefit_worker.web.activity import MAX_REJECTS
from livefit_worker.web.board import Board

TURN_S = 0.1
"""About how long a step may keep the board from the API."""
FIRST_STEP_ROWS = 1_000


def feed(board: Board, replay: Replay) -> None:
    size = FIRST_STEP_ROWS
    for batch in replay.batches():
        done = 0
        while done < batch.count:
            part, started = batch.slice(done, min(done + size, batch.count)), time.monotonic()
            _step(board, replay, part)
            done += part.count
            size = max(int(part.count * TURN_S / (time.monotonic() - started)), FIRST_STEP_ROWS)
            time.sleep(0.002)  # locks are not fair: let a waiting request in
    with board.lock:
        replay.finish()
        board.finished = True
        board.note_change()


def _step(board: Board, replay: Replay, batch: Batch) -> None:
    with board.lock:
        outcome, tally = replay.step(batch), replay.tally
        board.activity.note_totals(tally.read, tally.learnt, tally.rejected.total())
        board.activity.note_predictions(outcome.predictions)
        for index, reason in list(outcome.faults.items())[-MAX_REJECTS:]:
            board.activity.note_reject(reason, batch.original(index).decode(errors="replace"))
        board.note_change()
