"""Run every benchmark, or those named: `make bench ONLY=library`."""

import sys

from benchmarks import library, options, replay, streaming

BENCHMARKS = {"library": library, "options": options, "replay": replay, "streaming": streaming}

print("| Work | livefit, records/s | Peer, records/s | Ratio (range) |\n|---|---:|---:|---|")
for name in sys.argv[1:] or BENCHMARKS:
    BENCHMARKS[name].run()
