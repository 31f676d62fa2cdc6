"""Each file gives the clean file's predictions, or a message that names the option to settle it."""

import gzip
import io
import json
from datetime import datetime, timedelta

import cramjam
import polars as pl
import pytest
import xlsxwriter

from livefit_worker.files import blocks

ROWS = [
    {
        "città": ["007", "Zürich"][i % 2],
        "t": datetime(2027, 1, 2, 9, 30) + timedelta(days=i, hours=i),
        "x": [0.5, 1234.5, 2.25, 3][i % 4] + i,
        "y": i * i % 7 + 0.125,
    }
    for i in range(16)
]
FLAGS = ["y ~ x + hour(t)", "--key", "città", "--time", "t", "--half-life", "5d"]


def table(separator=",", number=str, date="%Y-%m-%dT%H:%M:%S", rows=ROWS):
    cells = [[r["città"], r["t"].strftime(date), number(r["x"]), number(r["y"])] for r in rows]
    quoted = ([f'"{c}"' if separator in c else c for c in row] for row in [list(rows[0]), *cells])
    return "".join(separator.join(row) + "\n" for row in quoted)


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def workbook(*sheets):
    with xlsxwriter.Workbook(
        data := io.BytesIO(), {"default_date_format": "dd/mm/yy hh:mm"}
    ) as book:
        book.add_worksheet("Notes").write(0, 0, "Nothing here")
        for name in sheets:
            sheet = book.add_worksheet(name)
            for index, row in enumerate([["A title"], [], list(ROWS[0]), *map(dict.values, ROWS)]):
                sheet.write_row(index, 1, row)
    return data.getvalue()


@pytest.fixture
def replay(livefit, tmp_path):
    def run(content, *flags):
        (path := tmp_path / "data").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return livefit("replay", path, *FLAGS, "--json", *flags)

    return run


SAVED = {
    "German": table(";", german, "%d.%m.%Y %H:%M"),
    "American": table(",", "{:,}".format, "%m/%d/%Y %I:%M %p"),
    "French": table("\t", lambda n: german(n).replace(".", "\u202f"), "%d/%m/%y %H:%M:%S"),
    "month names": table(date="%d-%b-%Y %H:%M"),
    "long dates": table(date="%A, %B %d, %Y %I:%M:%S %p"),
    "UTF-16": table("\t").encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + table()).encode("utf-16-be"),
    "empty columns": table().replace("\n", ",,\n"),
    "totals": table() + f"Total,,{sum(r['x'] for r in ROWS)},{sum(r['y'] for r in ROWS)}\n",
    "gzip": gzip.compress(table().encode()),
    "zstd": bytes(cramjam.zstd.compress(pl.DataFrame(ROWS).write_ndjson().encode())),
    "JSON array": json.dumps(ROWS, default=str, indent=2),
    "JSON array on a line": json.dumps([r | {"note": '}],\\"'} for r in ROWS], default=str),
    "JSON objects over lines": "\n".join(json.dumps(row, default=str, indent=1) for row in ROWS),
    "JSON Lines with CR": pl.DataFrame(ROWS).write_ndjson().replace("\n", "\r"),
    "JSON with local dates": json.dumps(ROWS, default=lambda t: t.strftime("%d.%m.%Y %H:%M")),
    "xlsx": workbook("Data"),
}


@pytest.mark.parametrize("name", SAVED)
def test_it_gives_the_clean_file_s_models(replay, name):
    assert replay(SAVED[name]).json == replay(table()).json


@pytest.mark.parametrize("name", ["German", "UTF-16", "JSON array on a line", "totals"])
def test_wherever_blocks_fall(replay, monkeypatch, name):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 7)
    assert replay(SAVED[name]).json == replay(table()).json


WHOLE = [row | {"x": 1001 + 3 * i * i, "y": i % 5} for i, row in enumerate(ROWS)]


@pytest.mark.parametrize(
    ("saved", "clean", "option", "value"),
    [
        (table().encode("cp1252"), ROWS, "--encoding", "windows-1252"),
        (table().replace("città", "CITTÀ").encode() + b"\xfc,1,1,\n", None, "--encoding", None),
        (table(date="%d/%m/%Y %H:%M", rows=ROWS[:9]), ROWS[:9], "--date-order", "day-first"),
        (table(";", german, rows=WHOLE), WHOLE, "--decimal", "comma"),
        (table(",", "{:,}".format, rows=WHOLE), WHOLE, "--decimal", "point"),
        (workbook("May", "June"), ROWS, "--sheet", "June"),
    ],
    ids=range(6),
)
def test_a_doubt_names_the_option_that_settles_it(replay, saved, clean, option, value):
    assert option in replay(saved).error
    assert not clean or replay(saved, option, value).json == replay(table(rows=clean)).json


def test_a_late_decimal_comma_cannot_change_what_was_read(livefit, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 8)
    (tmp_path / "d").write_text("x\ty\n1.234\t1\n" + "7\t2\n" * 9 + "1,5\t3\n")
    assert (
        "x has '1.234', which can be read in two ways"
        in livefit("replay", tmp_path / "d", "y~x").error
    )


def test_one_stray_comma_does_not_make_thousands(livefit, tmp_path):
    (tmp_path / "d").write_text('x,y\n"1,5",3\n' + "2.125,4\n" * 9)
    assert "--decimal point" in livefit("replay", tmp_path / "d", "y~x").error


def test_a_key_called_total_is_data(livefit, tmp_path):
    (tmp_path / "d").write_text("k,x,y\nShell,1,2\nTotal Gas,1,4\nTotal,4,5\n")
    assert "3 rows: 3 learnt" in livefit("replay", tmp_path / "d", "y~x", "--key=k").out


def test_a_file_that_was_cut_short(replay):
    assert "damaged or cut short" in replay(SAVED["gzip"][:-30]).error
    assert "never ends" in replay(SAVED["JSON array"][:-30]).error
