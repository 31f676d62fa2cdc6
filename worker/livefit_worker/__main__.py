import sys

from livefit_worker.cli.main import main

sys.exit(main())
