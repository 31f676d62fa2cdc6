"""`livefit`, and the processes that it spawns, without the names that Windows lacks."""

import os
import signal
import sys

from livefit_worker.cli.main import main

if __name__ in ("__main__", "__mp_main__"):
    del os.nice, signal.SIGHUP

if __name__ == "__main__":
    sys.exit(main())
