"""Each limit, far exceeded, in a process with a cap on its memory and its processor time."""

import json
import resource
import subprocess
import sys

import pytest

from tests.support.answers import D, assert_fit_of_d

MEMORY_BYTES, SECONDS = 2 << 30, 90
"""The time leaves room for compiling."""
GOOD = [json.dumps(row | {"k": "a", "c": "a"}) for row in D]


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))


def replay(lines, *arguments):
    command = [sys.executable, "-m", "livefit_worker", "replay", "-", "--json", *arguments]
    text = "\n".join([*GOOD, *lines])
    return subprocess.run(command, input=text, capture_output=True, text=True, preexec_fn=capped)


def test_nesting_key_length_keys_and_levels():
    lines = ['{"x": 1, "k": "a", "z": ' + "[" * 5_000_000 + "}", json.dumps({"k": "k" * 5_000_000})]
    lines += [f'{{"x": 1, "y": 1, "k": "{i}", "c": "a"}}' for i in range(200_000)]
    lines += [f'{{"x": 1, "y": 1, "k": "a", "c": "{i}"}}' for i in range(200_000)]
    done = replay(lines, "y ~ x + C(c)", "--key=k", "--max-keys=1", "--max-levels=1")
    assert_fit_of_d(json.loads(done.stdout))
    for words in ("nested too deeply", "longer than 1,000 bytes", "--max-keys", "--max-levels"):
        assert words in done.stderr


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ " + "*".join(f"x{i}" for i in range(200)), "250"),
        ("y ~ " + "(" * 40_000 + "x" + ")" * 40_000, "column 35"),
    ],
    ids=["terms", "brackets"],
)
def test_formulas(formula, words):
    done = replay([], formula)
    assert (done.returncode, words in done.stderr) == (2, True)


@pytest.mark.slow
def test_message_size_and_inflated_size(stream, show):
    stream.create(config={"max.message.bytes": 400 << 20})
    producer = stream.producer({"message.max.bytes": 400 << 20, "compression.type": "zstd"})
    stream.send(D[:1], producer)
    for size in (20 << 20, 200 << 20):
        stream.send([b'{"x": 1, "y": 1, "z": [' + b"1," * (size // 2) + b"1]}"], producer)
    stream.send([b"?"] * 50_000 + D[1:], producer)
    assert stream.start("y ~ x", "--until-end", preexec_fn=capped).wait() == 0
    assert_fit_of_d(show())
    large, bomb, *others = (reject["reason"] for reject in stream.read(".rejects"))
    assert ("larger than 16 MiB" in large, "inflates past" in bomb, len(others)) == (
        True,
        True,
        50_000,
    )
