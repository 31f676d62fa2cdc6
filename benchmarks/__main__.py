"""Run every benchmark, or those named: `make bench ONLY=library`."""

import importlib
import sys

from benchmarks.harness import HEADER

NAMES = "library", "options", "replay", "streaming", "latency", "inputs", "sweep"
NAMES += "dashboard", "stages", "recovery", "scaling", "event_time", "soak"
NAMES += "uncertainty", "drift", "dirty_rows", "pooling", "cost"

print(HEADER)
for name in sys.argv[1:] or NAMES:
    importlib.import_module(f"benchmarks.{name}").run()
