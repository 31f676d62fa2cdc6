"""Getting Kafka itself: Maven resolves `pom.xml` into the user's cache folder, once."""

import contextlib
import hashlib
import logging
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import platformdirs

from livefit.errors import LivefitError

log = logging.getLogger(__name__)

MIN_JAVA_VERSION = 25
_POM = Path(__file__).with_name("pom.xml")


class MissingToolError(LivefitError):
    """Java or Maven is needed, and cannot be used."""

    def __init__(self, tool: str, apt: str, brew: str) -> None:
        super().__init__(
            f"a local broker needs {tool}: `apt install {apt}` or `brew install {brew}`"
        )


def java_command() -> list[str]:
    """`java`, with Kafka on its class path."""
    java = shutil.which("java")
    about = java and subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', about or "")
    if not java or not version or int(version[1]) < MIN_JAVA_VERSION:
        needed = f"Java {MIN_JAVA_VERSION} or later"
        raise MissingToolError(needed, f"openjdk-{MIN_JAVA_VERSION}-jre-headless", "openjdk")
    return [java, "-cp", str(_jars() / "*")]


def _jars() -> Path:
    digest = hashlib.sha256(_POM.read_bytes()).hexdigest()[:16]
    jars = platformdirs.user_cache_path("livefit", ensure_exists=True) / f"kafka-{digest}"
    if jars.exists():
        return jars
    if not (maven := shutil.which("mvn")):
        raise MissingToolError("Maven, to download Kafka", "maven", "maven")
    log.info("downloading Apache Kafka with Maven, once")
    with tempfile.TemporaryDirectory(dir=jars.parent) as scratch:
        shutil.copy(_POM, scratch)
        command = [maven, "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        if done.returncode:
            reason = (done.stdout + done.stderr).strip().partition("\n")[0]
            raise LivefitError(f"Maven could not download Kafka: {reason}")
        with contextlib.suppress(OSError):  # another process was quicker
            Path(scratch, "jars").rename(jars)
    return jars
