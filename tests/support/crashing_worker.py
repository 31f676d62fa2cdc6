"""`livefit`, but it signals itself at one step of the first commit that holds records."""

import os
import signal
import sys

from livefit_worker.cli.main import main
from livefit_worker.kafka import internals, state

STEPS = [
    "before progress_record",
    "before send_offsets",
    "before commit_transaction",
    "after commit_transaction",
]


def watch(module, name, passed):
    original = getattr(module, name)

    def reach(step):
        is_new = step not in passed and (passed or step == STEPS[0])
        if is_new:
            passed.add(step)
            if step == os.environ["STEP"]:
                os.kill(os.getpid(), signal.Signals[os.environ["SIGNAL"]])

    def watched(*arguments):
        reach(f"before {name}")
        result = original(*arguments)
        reach(f"after {name}")
        return result

    setattr(module, name, watched)


if __name__ == "__main__":
    passed = set()
    watch(state, "progress_record", passed)
    watch(internals, "send_offsets", passed)
    watch(internals, "commit_transaction", passed)
    sys.exit(main())
