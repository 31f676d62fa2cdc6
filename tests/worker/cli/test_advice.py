"""Advice that livefit gives is taken word for word, and must work."""

import ast
import json
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from livefit import LivefitError, Regression
from livefit_worker.cli.main import COMMANDS

ROOT = Path(__file__).parents[3]
ROWS = "1,2\n2,4\n3,6\n"


@pytest.fixture
def replay(livefit, tmp_path):
    def run(text, *arguments):
        (tmp_path / "d").write_text(text)
        return livefit("replay", tmp_path / "d", *arguments, "--json")

    return run


@pytest.mark.parametrize(
    ("cell", "advice"),
    [
        ("$10", "has a currency sign: '$10'; write the number alone"),
        ("10 €", "has a currency sign: '10 €'; write the number alone"),
        ("1.5%", "has a unit or a sign after its digits: '1.5%'; write the number alone"),
        ("(2)", "is in brackets: '(2)'; write a negative number with a minus sign"),
        ("abc", "is text, not a number: 'abc'; if it stands for no value, add --missing"),
        ("2027-01-31", "is a date, not a number: '2027-01-31'; leave the field out"),
        ("1_000", "is text, not a number: '1_000'"),
        ("BNI=", "is base64, not a number: 'BNI='; if Debezium wrote it"),
    ],
)
@pytest.mark.parametrize("field", ["x", "y"])
def test_a_reject_shows_the_cell_and_the_likely_fix(replay, tmp_path, field, cell, advice):
    row = f"{cell},8" if field == "x" else f"4,{cell}"
    finished = replay(f"x,y\n{ROWS}{row}\n", "y ~ x", "--rejects", tmp_path / "r")
    assert json.loads((tmp_path / "r").read_text())["reason"].startswith(f"{field} {advice}")
    assert repr(cell) in finished.err
    assert "C(" not in finished.err


def test_rejects_of_one_kind_are_counted_together(replay):
    finished = replay(f"x,y\nkg,°C\n{ROWS}$1,2\n$2,4\n", "y ~ x")
    assert "2 rejected: x has a currency sign (rows 5, 6): '$1'" in finished.err
    assert "such as units (row 1): 'kg,°C'" in finished.err


@pytest.mark.parametrize("mark", ["-", "n.a.", "no data", "it's gone"])
def test_the_advice_to_name_a_missing_mark(replay, mark):
    text = f"CO (GT),y\n{ROWS}{mark},8\n"
    advice = re.search(r"add (--missing .*)", replay(text, "y ~ `CO (GT)`").err)[1]
    assert replay(text, "y ~ `CO (GT)`", *shlex.split(advice)).err.splitlines() == [
        "4 rows: 3 learnt, 1 missing a feature",
        "CO (GT) is missing in 1 row",
    ]


@pytest.mark.parametrize("name", ["city", "rate %", "CO(GT)", "2020"])
@pytest.mark.parametrize(
    ("cells", "pattern"), [("ab", "needs (.*)"), (["2027-01-05", "2027-02-05"], "such as (.*)")]
)
def test_the_advice_to_use_a_category_or_a_part_of_a_date(replay, name, cells, pattern):
    text = f"{name},y\n{cells[0]},1\n{cells[1]},3\n"
    with pytest.raises(LivefitError) as raised:
        Regression("y ~ .").learn_many({name: list(cells), "y": [1, 3]})
    for error in (replay(text, f"y ~ `{name}`").error, str(raised.value)):
        term = re.search(pattern, error)[1]
        for formula in (f"y ~ {term}", f"y ~ . + {term}"):
            assert replay(text, formula).json[0]["terms"][1]["estimate"] == 2


def test_a_target_of_text_is_not_told_to_be_a_category(replay):
    assert "C(" not in replay("x,y\n1,a\n2,b\n", "y ~ x").error


@pytest.mark.parametrize(
    "target", ["y", "`CO(GT)`", "log(y)", "I(y - lag(y) / 9)", "sqrt(y + `CO(GT)`)"]
)
def test_the_advice_to_add_a_lag(target):
    walk = 100 + np.random.default_rng(0).normal(size=400).cumsum()
    frame = pl.DataFrame({"y": walk, "CO(GT)": walk})
    fits = []
    for _ in range(2):
        term = re.search("the term (.*) may help", " ".join(fits[0].notes))[1] if fits else "1"
        (model := Regression(f"{target} ~ {term}")).learn_many(frame)
        fits.append(model.fit())
    assert fits[1].residual_sd < fits[0].residual_sd / 2
    assert "may help" not in " ".join(fits[1].notes)


@pytest.mark.parametrize(
    ("text", "arguments", "pattern", "flag"),
    [
        ("g,y\na,1\nb,2\n", ["y ~ C(g)", "--max-levels=1"], "raise (--max-levels)", "2"),
        ("g,y\na,1\nb,2\n", ["y ~ 1", "--key=g", "--max-keys=1"], "raise (--max-keys)", "2"),
        ("t,y\n1,1\n2,2\n", ["y ~ 1", "--window=1h"], "with (--time)", "t"),
        ("t,y\n1,1\n2,2\n", ["y ~ 1", "--order=time"], "add (--time)", "t"),
        ("t,y\n1,1\n2,2\n", ["y ~ 1", "--speed=99x"], "add (--time)", "t"),
        ("t,y\n1,1\n2,2\n", ["y ~ 1", "--label-time=t"], "add (--time)", "t"),
    ],
)
def test_the_advice_to_give_a_flag(replay, text, arguments, pattern, flag):
    name = re.search(pattern, replay(text, *arguments).err)[1]
    others = [argument for argument in arguments if not argument.startswith(name)]
    assert replay(text, *others, name, flag).err.startswith("2 rows: 2 learnt")


def test_every_flag_and_command_in_a_message_exists():
    fields = (
        item for command in COMMANDS.values() for item in command.settings.model_fields.items()
    )
    flags = {(field.alias or name).replace("_", "-") for name, field in fields}
    texts = [
        node.value
        for folder in ("core", "worker")
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    named = {flag for text in texts for flag in re.findall(r"(?<![\w-])--([a-z][a-z-]+)", text)}
    assert len(named) > 30
    assert named - flags == {"config", "help", "version"}
    assert {name for text in texts for name in re.findall(r"`livefit (\w+)", text)} <= {*COMMANDS}
