"""A run that fails destroys nothing, and leaves nothing behind."""

import resource
import signal
import subprocess
import sys

import pytest

from tests.support.streams import wait_until

CSV = "x,y\n" + "".join(f"{i},{i % 7}\n" for i in range(5000))
REPLAY = [sys.executable, "-m", "livefit_worker", "replay"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("flag", ["--out", "--rejects", "--save"])
def test_standard_input_is_never_overwritten(tmp_path, flag):
    (path := tmp_path / "f.csv").write_text(CSV)
    with path.open() as file:
        command = [*REPLAY, "-", "y ~ x", flag, path]
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert (done.returncode, path.read_text()) == (2, CSV)
    assert f"{path} would overwrite standard input" in done.stderr


@pytest.mark.parametrize("are_there", [True, False])
@pytest.mark.parametrize("data", [CSV + '"1,2\n', "x,y\n1,\n"], ids=["late error", "none learnt"])
def test_a_failed_run_changes_nothing(livefit, tmp_path, data, are_there):
    (tmp_path / "d").write_text(data)
    outputs = {"--out": "o.parquet", "--save": "m"} | ({"--rejects": "r"} if are_there else {})
    for name in outputs.values() if are_there else ():
        (tmp_path / name).write_text("earlier")
    before, flags = contents(tmp_path), [f"{f}={tmp_path / name}" for f, name in outputs.items()]
    assert livefit("replay", tmp_path / "d", "y ~ x", *flags).status == 2
    assert contents(tmp_path) == before


def test_the_rejects_of_a_run_that_learns_nothing_are_kept(livefit, tmp_path):
    (tmp_path / "d").write_text("x,y\n1,?\n")
    assert livefit("replay", tmp_path / "d", "y ~ x", "--rejects", tmp_path / "r").status == 2
    assert '"original":"1,?"' in (tmp_path / "r").read_text()


@pytest.mark.parametrize(
    ("flag", "name"),
    [("--out", f"o.{kind}") for kind in ("csv", "jsonl", "parquet")]
    + [("--rejects", "r"), ("--save", "m")],
)
def test_a_full_disk(tmp_path, flag, name):
    (tmp_path / "d").write_text(CSV + "?,1\n" * 100)
    (tmp_path / name).write_text("earlier")
    before = contents(tmp_path)
    done = subprocess.run(
        [*REPLAY, "d", "y ~ x", flag, name],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
    )
    assert done.stderr.splitlines()[-1].startswith(f"livefit: {name} cannot be written: File too")
    assert (done.returncode, contents(tmp_path)) == (2, before)


def test_a_replaced_file_keeps_its_link_and_its_mode(livefit, tmp_path):
    (tmp_path / "d").write_text(CSV)
    (tmp_path / "real").touch(0o600)
    (tmp_path / "o.csv").symlink_to("real")
    flags = ["--out", tmp_path / "o.csv", "--rejects", "/dev/null"]
    assert livefit("replay", tmp_path / "d", "y ~ x", *flags).status == 0
    assert (tmp_path / "real").read_text().count("\n") == 5001
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("is_there", [True, False])
def test_an_interrupted_run_keeps_its_rows_unless_that_costs_an_earlier_file(tmp_path, is_there):
    (tmp_path / "d").write_text(CSV)
    if is_there:
        (tmp_path / "o.csv").write_text("earlier")
    command = [*REPLAY, "d", "y ~ x", "--out=o.csv", "--speed=100"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        wait_until(lambda: any(text.startswith(b"key,") for text in contents(tmp_path).values()))
        process.send_signal(signal.SIGTERM)
    assert sorted(contents(tmp_path)) == ["d", "o.csv"]
    assert (tmp_path / "o.csv").read_text().startswith("earlier" if is_there else "key,")
