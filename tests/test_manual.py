"""The manual's `console` blocks: each `$` line is run, and must print the lines below it."""

import doctest
import os
import re
import shutil
import subprocess
import sys
import tomllib
import uuid
from pathlib import Path

import pytest

from livefit_worker.cli.arguments import read_settings
from livefit_worker.cli.main import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TOPICS = r"(?<![\w./-])(readings|trip-starts|trip-ends|returns|houses)(?![\w/-]|\.csv)"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def as_case(page):
    return pytest.param(
        page, id=page.name, marks=[pytest.mark.slow] * (page.stem in ("sensors", "trips"))
    )


@pytest.mark.parametrize("page", [as_case(p) for p in PAGES if blocks(p, "console")])
def test_a_page_s_commands(page, brokers, tmp_path):
    suffix = uuid.uuid4().hex[:8]

    def localised(text):
        return re.sub(TOPICS, rf"\1-{suffix}", text).replace("localhost:9092", brokers)

    for path in page.parent.glob(f"{page.stem}.*"):
        shutil.copy(path, tmp_path)
    for path in tmp_path.glob("*.toml"):
        path.write_text(localised(path.read_text()))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for step in localised("\n" + "".join(blocks(page, "console"))).split("\n$ ")[1:]:
        command, _, expected = step.partition("\n")
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=tmp_path,
            env=environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert done.returncode == 0, done.stdout
        printed = re.sub(r".*compiling kernels.*\n|.*rows/s\)\n", "", done.stdout).strip()
        assert doctest.OutputChecker().check_output(expected.strip(), printed, doctest.ELLIPSIS), (
            printed
        )


def test_config_examples_are_valid(tmp_path):
    examples = [text for page in PAGES for text in blocks(page, "toml")]
    assert examples
    for text in examples:
        (path := tmp_path / "livefit.toml").write_text(text)
        flags = {"formula": "y ~ x", "topic": "t", "password": "p"}
        flags = {name: value for name, value in flags.items() if name not in tomllib.loads(text)}
        read_settings(
            COMMANDS["run"].settings,
            flags | {"config": path},
            [c.settings for c in COMMANDS.values()],
        )


def test_links_and_flags_exist():
    fields = (
        item for command in COMMANDS.values() for item in command.settings.model_fields.items()
    )
    flags = {(field.alias or name).replace("_", "-") for name, field in fields} | {"config", "help"}
    for page in PAGES:
        for flag in re.findall(r"`--([a-z-]+)", page.read_text()):
            assert flag in flags, page
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), page
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in (re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles), page
