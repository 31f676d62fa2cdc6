"""`livefit`, but it signals itself at a step of its work.

Its fate, such as "SIGKILL before send_offsets", is in the variable FATE, or is written later to the
file that FATE_FILE names, which it deletes as it meets that fate. SABOTAGE removes a guard.
"""

import os
import signal
import sys
from pathlib import Path
from unittest import mock

from livefit_worker.cli.main import main
from livefit_worker.kafka import internals, producer
from livefit_worker.kafka.internals import consuming
from livefit_worker.runtime import restorer, task

COMMIT_STEPS = [
    "before flush",
    "before send_offsets",
    "before commit_transaction",
    "after commit_transaction",
]
HANDLING, RESTORING = "before process", "after read"


class Fate:
    def __init__(self):
        self._given, self._file = os.environ.get("FATE"), Path(os.environ.get("FATE_FILE", ""))
        self._has_records = False

    def watch(self, owner, name):
        original = getattr(owner, name)

        def watched(*arguments):
            self._reach(f"before {name}")
            result = original(*arguments)
            self._reach(f"after {name}")
            return result

        setattr(owner, name, watched)

    def _reach(self, step):
        self._has_records |= step == "after process"
        fate = self._given or (self._file.read_text() if self._file.is_file() else "")
        how, _, when = fate.partition(" ")
        if step == when and (self._has_records or step not in COMMIT_STEPS):
            self._given = None
            if self._file.is_file():
                self._file.unlink(missing_ok=True)
            os.kill(os.getpid(), signal.Signals[how])


def remove_fencing():
    send = producer.Transactions.send_offsets
    producer.Transactions.send_offsets = lambda self, offsets, generation: send(
        self, offsets, generation.group_id
    )


def read_aborted_records():
    """Of the input only. A worker that trusted aborted state would stop before it was judged."""
    fetch, unpack = internals.fetch, consuming.unpack

    def fetch_trustingly(*arguments):
        with mock.patch.object(consuming, "unpack", lambda data, at, _: unpack(data, at, [])):
            return fetch(*arguments)

    internals.fetch = fetch_trustingly


SABOTAGES = {"no-fencing": remove_fencing, "read-aborted": read_aborted_records}

if __name__ == "__main__":
    SABOTAGES.get(os.environ.get("SABOTAGE"), lambda: None)()
    fate = Fate()
    fate.watch(task.Task, "process")
    fate.watch(restorer.Restorer, "read")
    fate.watch(producer.Transactions, "flush")
    fate.watch(internals, "send_offsets")
    fate.watch(internals, "commit_transaction")
    sys.exit(main())
