"""The wheel holds all that livefit needs. Its dependencies come from the tests' environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx

from tests.support.answers import D

ROOT = Path(__file__).parents[1]


def test_an_installed_wheel_runs_the_demo_a_pipeline_and_its_dashboard(tmp_path, stream, serve):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("core", "worker"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True
    )
    shutil.rmtree(source)
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}

    def output(*command):
        return subprocess.check_output([sys.executable, *command], text=True, **elsewhere)

    pom = output(
        "-c", "from livefit_worker.local import jars; print(jars._POM.resolve(strict=True))"
    )
    assert pom.startswith(str(site))
    assert "1,257 learnt" in output(site / "bin/livefit", "demo", "--no-dashboard")
    stream.send(D)
    output(
        site / "bin/livefit", "run", "y ~ x", *stream.flags, "--topic", stream.topic, "--until-end"
    )
    _, address = serve("dashboard", *stream.flags, "--http-port=0", **elsewhere)
    assert "<title>" in httpx.get(address).text
