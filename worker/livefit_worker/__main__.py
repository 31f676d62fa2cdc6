import sys

from livefit_worker.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
