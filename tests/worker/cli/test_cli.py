import subprocess
import sys

import pytest


def test_flags_beat_variables_which_beat_the_config_file(livefit, tmp_path, monkeypatch):
    (tmp_path / "d.csv").write_text("a,b,c,x,y\nfile,variable,flag,1,2\n")
    config = tmp_path / "livefit.toml"
    config.write_text('formula = "y ~ x"\nkey = "a"\njson = true\nbrokers = "for other commands"')

    def key(*flags):
        return livefit("replay", tmp_path / "d.csv", "--config", config, *flags).json[0]["key"]

    assert key() == "file"
    monkeypatch.setenv("LIVEFIT_KEY", "b")
    assert key() == "variable"
    assert key("--key", "c") == "flag"


def test_a_misspelt_option_in_the_config_file(livefit, tmp_path):
    (tmp_path / "c.toml").write_text('brokres = "a:1"')
    assert "did you mean 'brokers'" in livefit("show", "--config", tmp_path / "c.toml").error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "COMMAND"),
        (["replay", "data.csv"], "FORMULA is required"),
        (["replay", "data.csv", "y ~ x", "--nope"], "--nope"),
        (["run", "y ~ x", "--brokers", "b"], "--topic is required"),
        (["run", "y ~ x", "--brokers", "b", "--topic", "a b"], "--topic 'a b'"),
        (["run", "y ~ x", "--brokers", "b", "--topic", "t", "--from", "soon"], "--from 'soon'"),
        (["replay", __file__, "y ~ x", "--key", "@key"], "part of a Kafka message"),
    ],
)
def test_mistakes_are_one_line(livefit, arguments, message):
    assert message in livefit(*arguments).error


def test_help_loads_neither_numba_nor_river():
    command = [sys.executable, "-X", "importtime", "-m", "livefit_worker", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--until-end" in done.stdout
    assert "pydantic" in done.stderr
    assert "numba" not in done.stderr
    assert "river" not in done.stderr


def test_the_demo(livefit):
    assert "1,257 rows: 1,257 learnt" in livefit("demo", "--no-dashboard").out
