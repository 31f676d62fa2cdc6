"""Installing the peers that cannot share livefit's environment, once, into the cache folder."""

import functools
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import platformdirs

FOLDER = platformdirs.user_cache_path("livefit") / "peers"
PACKAGES = ["quixstreams==3.28.2", "vowpalwabbit==9.11.9", f"river=={metadata.version('river')}"]


@functools.cache
def python() -> Path:
    """With Quix Streams, which needs an older confluent-kafka, and Vowpal Wabbit."""
    if not (ready := FOLDER / "-".join(PACKAGES)).exists():
        subprocess.run([sys.executable, "-m", "venv", FOLDER / "venv"], check=True)
        subprocess.run([FOLDER / "venv/bin/pip", "install", "--quiet", *PACKAGES], check=True)
        ready.touch()
    return FOLDER / "venv/bin/python"


@functools.cache
def kafka_streams() -> list:
    build = shutil.copytree(
        Path(__file__).with_name("streams"), FOLDER / "streams", dirs_exist_ok=True
    )
    if not (build / "jars").exists():
        fetch = ["mvn", "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
        subprocess.run(fetch, cwd=build, check=True)
    subprocess.run(
        ["javac", "--release", "25", "-cp", "jars/*", "Regress.java"], cwd=build, check=True
    )
    return ["java", "-Xms1g", "-XX:+UseParallelGC", "-cp", f"{build}:{build}/jars/*", "Regress"]
