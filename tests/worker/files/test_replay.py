import json
import re
import subprocess
import sys

import polars as pl
import pytest
import statsmodels.formula.api as smf
from pytest import approx

from livefit_worker.files import blocks
from livefit_worker.messages import PredictionMessage, Reject
from tests.support.answers import D, assert_fit_of_d, estimates

CSV = "x,y\n1,2\n2,4\n3,5\n4,4\n5,5\n"
JSON_LINES = "".join(json.dumps(row) + "\n" for row in D)


@pytest.fixture
def replay(livefit, tmp_path):
    def run(content, *arguments, name="data.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return livefit("replay", tmp_path / name, *arguments)

    return run


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_summary(replay):
    out = replay(CSV, "y ~ x").out
    assert out.startswith("y = 2.2 + 0.6 x\n")
    assert "0.938083" in out
    assert "5 rows: 5 learnt" in out
    assert re.search(r"all 3 rows +1.38889 +1.66944", out)  # errors 1, 8/3 and 1/2


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("\n", "\n\n,\n  \n"),
        CSV.rstrip(),
        CSV.upper(),
        CSV.replace("3,5", "\uff13\uff0e\uff10,5"),
        "\ufeff" + CSV,
        "Readings, May 2027\n\n" + CSV,
        CSV.replace("3,5", '"3","5"') + "6,NA\nn/a,1\n,7\n",
        'x,note,y\n1,"a, ""b""\nc",2\n2,5" pipe,4\n3,,5\n4,"",4\n5,é,5\n',
        b"x,note,y\n1,\xe9,2\n2,,4\n3,,5\n4,,4\n5,,5\n",
        JSON_LINES,
        "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n").rstrip(),
    ],
)
@pytest.mark.parametrize("block_bytes", [3, blocks.BLOCK_BYTES])
def test_files_as_people_save_them(replay, monkeypatch, text, block_bytes):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    finished = replay(text, "y ~ x", "--json")
    assert_fit_of_d(finished.json)
    assert "rejected" not in finished.err


@pytest.mark.parametrize("kind", ["csv", "ndjson", "parquet"])
def test_standard_input(tmp_path, kind):
    getattr(pl.DataFrame(D), f"write_{kind}")(tmp_path / "data")
    command = [sys.executable, "-m", "livefit_worker", "replay", "-", "y ~ .", "--json"]
    done = subprocess.run(command, input=(tmp_path / "data").read_bytes(), capture_output=True)
    assert_fit_of_d(json.loads(done.stdout))


def test_every_format_in_and_out_gives_the_same_bits(livefit, shared_data, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 100_000)
    source = shared_data / "real/beijing-pm25.csv"
    frame = pl.read_csv(source, null_values="NA", infer_schema_length=None)
    frame.write_ndjson(tmp_path / "in.jsonl")
    frame.write_parquet(tmp_path / "in.parquet")
    model = ["`pm2.5` ~ DEWP + TEMP + PRES + Iws", "--key", "cbwd", "--id", "No"]
    for path in (source, tmp_path / "in.jsonl", tmp_path / "in.parquet"):
        assert livefit("replay", path, *model, "--out", tmp_path / f"out{path.suffix}").status == 0

    expected = pl.read_parquet(tmp_path / "out.parquet")
    assert expected["id"].to_list() == [str(row) for row in range(1, 43_825)]
    assert expected["row"].to_list() == list(range(1, 43_825))
    assert expected["actual"].null_count() == 2_067
    assert pl.read_csv(tmp_path / "out.csv", schema=expected.schema).rows() == expected.rows()
    assert read_lines(tmp_path / "out.jsonl") == expected.to_dicts()
    for prediction in expected[:50].to_dicts():
        assert PredictionMessage(**prediction).model_dump(exclude_unset=True) == prediction


def test_keyed_models_equal_statsmodels(livefit, shared_data):
    path, formula = shared_data / "real/hour.csv", "cnt ~ temp + I(temp**2) + hum"
    documents = livefit("replay", path, "--key", "hr", formula, "--json").json
    frame = pl.read_csv(path, infer_schema_length=None).to_pandas()
    assert [document["key"] for document in documents] == list(map(str, range(24)))
    for document in documents:
        theirs = smf.ols(formula, frame[frame.hr == int(document["key"])]).fit().params
        assert {t["name"]: t["estimate"] for t in document["terms"]} == approx(theirs.to_dict())
    assert "4 more models" in livefit("replay", path, formula, "--key", "hr").out


def test_the_dot_leaves_out_key_and_id(replay):
    text = "k,i,x,y\n" + "".join(f"007,{2**63 + 1},{line}\n" for line in CSV.split()[1:])
    [document] = replay(text, "y ~ .", "--key", "k", "--id", "i", "--json").json
    assert (document["key"], estimates(document)) == ("007", approx([2.2, 0.6]))


def test_the_dot_ignores_a_stray_json_field(replay):
    text = JSON_LINES.replace("}", ', "debug": 1}', 1)
    assert_fit_of_d(replay(text, "y ~ .", "--json").json)


def test_bad_values_are_rejects_with_their_reasons(replay, tmp_path):
    bad = [f'{{"x": {x}, "y": 1}}' for x in ("1e999", "1e200", '"abc"', "[1]")]
    finished = replay(JSON_LINES + "\n".join(bad), "y ~ x", "--json", "--rejects", tmp_path / "r")
    assert_fit_of_d(finished.json)
    rejects = [Reject(**line) for line in read_lines(tmp_path / "r")]
    assert [(reject.row, reject.original) for reject in rejects] == list(enumerate(bad, 6))
    for reject, words in zip(rejects, ["out of range"] * 2 + ["text", "list"], strict=True):
        assert words in reject.reason
    assert "2 rejected: x is out of range" in finished.err
    assert "(rows 6, 7)" in finished.err


@pytest.mark.parametrize("block_bytes", [1, 1000])
def test_ragged_rows_are_rejects(replay, tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    text = CSV.replace("3,5\n", "9\n3,5\n9,9,9\n")
    files = ["--rejects", tmp_path / "r", "--out", tmp_path / "o.jsonl"]
    assert_fit_of_d(replay(text, "y ~ x", "--json", *files).json)
    assert [(r["row"], r["original"]) for r in read_lines(tmp_path / "r")] == [
        (3, "9"),
        (5, "9,9,9"),
    ]
    assert [p["row"] for p in read_lines(tmp_path / "o.jsonl")] == [1, 2, 4, 6, 7]


def test_a_parquet_reject_keeps_its_whole_row(livefit, tmp_path):
    pl.DataFrame([*D, {"x": 1e200, "y": 1}]).with_columns(note=pl.lit("a")).write_parquet(
        tmp_path / "d"
    )
    livefit("replay", tmp_path / "d", "y ~ x", "--rejects", tmp_path / "r")
    [reject] = read_lines(tmp_path / "r")
    assert json.loads(reject["original"]) == {"x": 1e200, "y": 1, "note": "a"}


def test_keys_are_not_formulas_in_a_spreadsheet(replay, tmp_path):
    replay("k,x,y\n=1+1,1,1\n-5,1,1\n", "y ~ x", "--key", "k", "--out", tmp_path / "o.csv")
    assert pl.read_csv(tmp_path / "o.csv")["key"].to_list() == ["'=1+1", "-5"]


@pytest.mark.parametrize(
    ("content", "formula", "message"),
    [
        ("size,price\n1,2\n", "price ~ sise", "no field 'sise': did you mean 'size'?"),
        ('{"size": 1, "price": 2}', "prise ~ size", "no field 'prise': did you mean 'price'?"),
        ("", "y ~ x", "the file is empty"),
        ("x,y\n", "y ~ x", "nothing was learnt: there are no rows"),
        ("x,y\n1,NA\n", "y ~ x", "nothing was learnt: 1 row: 0 learnt, 1 without a target"),
        ("x,y\n,1\n", "y ~ x", "1 missing a feature; x has no values"),
        ("x,y\na,1\n", "y ~ x", "mostly because x is text"),
        ("x,x,y\n1,2,3\n", "y ~ x", "2 columns are named 'x'"),
        ('x,y\n1,2\n"3,4\n5,6\n', "y ~ x", "is a quote left open?"),
        (b"PAR1 and no more", "y ~ x", "Parquet file cannot be read"),
    ],
)
def test_mistakes_are_named(replay, content, formula, message):
    assert message in replay(content, formula).error


def test_an_endless_row_is_refused(replay):
    assert "longer than 16 MiB" in replay(CSV + "1" * (17 << 20), "y ~ x").error


def test_the_input_is_never_overwritten(replay, tmp_path):
    assert "would overwrite" in replay(CSV, "y ~ x", "--out", tmp_path / "data.csv").error
    assert (tmp_path / "data.csv").read_text() == CSV


def test_a_missing_file(livefit):
    assert livefit("replay", "none.csv", "y ~ x").error.endswith(
        "none.csv: No such file or directory"
    )
