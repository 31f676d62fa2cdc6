import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import livefit

KERNEL = """
import pytest
from livefit.jit import kernel
from livefit.results import OK

@kernel
def status():
    return OK
"""


@pytest.mark.slow
def test_a_constant_that_changes_in_a_file_without_kernels_is_compiled_afresh(tmp_path):
    package = shutil.copytree(Path(livefit.__file__).parent, tmp_path / "livefit")
    (package / "probe.py").write_text(KERNEL)

    def status():
        program = "from livefit.probe import status as s; print(s(), len(s.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert (status(), status()) == (["0", "0"], ["0", "1"])
    source = (path := package / "results.py").read_text()
    path.write_text(source.replace("OK, UNDETERMINED, MISSING", "UNDETERMINED, OK, MISSING"))
    assert status() == ["1", "0"]
