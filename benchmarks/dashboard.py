"""What a dashboard costs the worker of the streaming benchmark."""

import json
import subprocess
from functools import partial

from benchmarks.browsers import BROWSERS
from benchmarks.harness import Result, compare, readings
from benchmarks.testbed import Testbed, as_json, testbed

RECORDS = 8_000_000


def watched(bed: Testbed, topic: str, browser: str) -> Result:
    flags = "y ~ .", "--key=key", "--until-end", "--dashboard", "--http-port=0"
    process, names = bed.start_worker(topic, *flags, stderr=subprocess.PIPE)
    notices = (json.loads(line)["message"] for line in process.stderr)
    address = next(notice for notice in notices if notice.startswith("dashboard: ")).split()[1]
    with BROWSERS[browser](address):
        whole = process.measure(RECORDS)
    result = bed.steady(whole, names.predictions, RECORDS)
    bed.delete(names.pipeline)
    return result


def run() -> None:
    with testbed() as bed:
        alone = partial(bed.worker, topic := bed.fill(as_json(readings(RECORDS))), RECORDS)
        for browser in BROWSERS:
            compare(
                f"a {browser} browser; no dashboard",
                partial(watched, bed, topic, browser),
                alone,
                3,
                False,
            )
