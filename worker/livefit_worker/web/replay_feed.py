"""Feeding a board from a replay in this process."""

from livefit_worker.batch import Batch
from livefit_worker.pipeline import Outcome
from livefit_worker.tally import Tally
from livefit_worker.web.activity import MAX_REJECTS
from livefit_worker.web.board import Board


def note_step(board: Board, batch: Batch, outcome: Outcome, tally: Tally) -> None:
    with board.lock:
        board.activity.note_totals(tally.read, tally.learnt, tally.rejected.total())
        board.activity.note_predictions(outcome.predictions)
        for index, reason in list(outcome.faults.items())[-MAX_REJECTS:]:
            board.activity.note_reject(reason, batch.original(index).decode(errors="replace"))
        board.note_change()


def note_end(board: Board) -> None:
    board.finished = True
    board.note_change()
