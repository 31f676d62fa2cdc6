import os
import subprocess
import sys
from pathlib import Path

import pytest

ROUNDS = 3000


@pytest.mark.parametrize(
    "targets",
    [
        ["record_batches", "messages_and_files", "formulas"],
        pytest.param(["saved_models"], marks=pytest.mark.slow),  # it compiles the learner again
    ],
)
def test_no_parser_crashes_or_leaves_its_arrays(targets):
    command = [sys.executable, "-m", "tests.support.fuzzing", str(ROUNDS), "0", *targets]
    environment, root = os.environ | {"NUMBA_BOUNDSCHECK": "1"}, Path(__file__).parents[3]
    done = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    accepted = [int(line.split()[1]) for line in done.stdout.splitlines()]
    assert len(accepted) == len(targets)
    assert min(accepted) > 0
