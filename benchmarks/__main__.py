"""Run every benchmark, or those named: `make bench ONLY=library`."""

import sys

from benchmarks import dashboard, library, options, replay, streaming

MODULES = library, options, replay, streaming, dashboard
BENCHMARKS = {module.__name__.removeprefix("benchmarks."): module for module in MODULES}

print("| Work | livefit, records/s | Peer, records/s | Ratio (range) |\n|---|---:|---:|---|")
for name in sys.argv[1:] or BENCHMARKS:
    BENCHMARKS[name].run()
