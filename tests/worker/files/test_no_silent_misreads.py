"""Files that invite a wrong fit. Each gives the right one, or stops and names what settles it."""

import csv
import io
import json
import random
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow
import pytest
from pyarrow import parquet
from pytest import approx

from livefit_worker.files import blocks
from tests.support.answers import estimates


@pytest.fixture
def replay(livefit, tmp_path, monkeypatch):
    """Lines are parted by ` / `. The outcome must be the same wherever blocks fall."""

    def run(text, *arguments, sizes=(1, 23, blocks.BLOCK_BYTES)):
        (tmp_path / "d").write_bytes(text.replace(" / ", "\n").encode() + b"\n")
        outcomes = []
        for size in sizes:
            monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
            outcomes.append(livefit("replay", tmp_path / "d", *arguments, "--json"))
        assert outcomes[1:] == outcomes[:-1]
        return outcomes[0]

    return run


def fit(finished):
    [document] = finished.json
    return approx(estimates(document), abs=1e-9), document["n"]


def dated(times):
    rows = zip(times, range(1, 7), [1, 2, 3, 40, 50, 60], strict=True)
    return "date,x,y / " + " / ".join(f"{t},{x},{y}" for t, x, y in rows)


def test_dates_written_as_numbers(replay):
    flags = ["y ~ x", "--time=date", "--window=3d"]
    assert fit(replay(dated(range(20270101, 20270107)), *flags)) == ([0, 10], 3)
    serials = dated(range(46388, 46394))
    assert "--time-unit date=spreadsheet" in replay(serials, *flags).error
    assert fit(replay(serials, *flags, "--time-unit", "date=spreadsheet")) == ([0, 10], 3)
    assert "--time-unit date=year" in replay(dated(range(2022, 2028)), *flags).error


def test_late_labels_with_dates_written_as_numbers(replay):
    text = "t,known,x,y / 20270131,20270201,1,2 / 20270202,20270203,2,4 / 20270204,20270205,3,6"
    flags = ["--time=t", "--label-time=known", "--label-wait=2d"]
    assert fit(replay(text, "y ~ x", *flags)) == ([0, 2], 3)


PRICES = "date,y / 2027-01-05,16 / 2027-01-04,8 / 2027-01-03,4 / 2027-01-02,2 / 2027-01-01,1"


def test_newest_first(replay, tmp_path):
    assert fit(replay(PRICES, "y ~ lag(y)", "--time=date")) == ([0, 2], 4)
    flags = ["--time=date", "--window=2", "--out", tmp_path / "o.csv"]
    assert fit(replay(PRICES, "y ~ 1", *flags)) == ([12], 2)
    assert pl.read_csv(tmp_path / "o.csv")["row"].to_list() == [5, 4, 3, 2, 1]
    assert fit(replay(PRICES, "y ~ lag(y)", "--time=date", "--order=file")) == ([0, 0.5], 4)


@pytest.mark.parametrize("text", [PRICES, PRICES.replace("2027-01-0", "1/1").replace(",", "/27,")])
def test_newest_first_with_no_time_named(replay, text):
    text = text.replace("date/27", "date")
    assert "say --time date, or --order file" in replay(text, "y ~ lag(y)").error
    assert fit(replay(text, "y ~ lag(y)", "--time", "date")) == ([0, 2], 4)
    assert fit(replay(text, "y ~ lag(y)", "--order", "file")) == ([0, 0.5], 4)
    assert fit(replay(text, "y ~ 1")) == ([6.2], 5)


def test_newest_first_within_each_key_and_shuffled(replay):
    rows = [f"{key},{t},{2**t}" for key in "abcdefgh" for t in (3, 2, 1, 0)]
    for flags in ([], ["--order=time"]):
        found = replay(" / ".join(["k,t,y", *rows]), "y ~ lag(y)", "--time=t", "--key=k", *flags)
        assert [estimates(document) for document in found.json] == [[0, 2]] * 8
        random.Random(0).shuffle(rows)


@pytest.mark.parametrize(
    "text",
    [
        PRICES.replace("-", ""),
        PRICES.replace("2027-01-05", ""),
        PRICES.replace("y /", "y / UTC,EUR /"),
        " / ".join(json.dumps({"date": f"2027-01-0{d}", "y": d, "tags": ["a"]}) for d in (5, 4, 3)),
    ],
)
def test_newest_first_in_other_forms(replay, text):
    assert "say --time date, or --order file" in replay(text, "y ~ lag(y)").error


def test_an_order_that_is_not_known_is_a_doubt(replay):
    flags = ["y ~ lag(y)", "--time=date"]
    assert "--order file" in replay(PRICES.replace("2027-01-0", "Q"), *flags).error
    rows = [
        (f"2027-01-0{day}T0{hour}:00", 6 * day + hour) for day in (4, 3, 2, 1) for hour in range(6)
    ]
    text = " / ".join(["date,y", *(f"{t},{y}" for t, y in rows)])
    assert "say --order time, or --order file" in replay(text, *flags).error
    assert fit(replay(text, *flags, "--order=time")) == ([1, 1], 23)
    exports = [f"{t},{y}" for t, y in rows[::-1] if y < 12] + [
        f"{t},{y}" for t, y in sorted(rows)[:5:-1]
    ]
    exports[:6] = sorted(exports[:6], reverse=True)
    assert fit(replay(" / ".join(["date,y", *exports]), *flags)) == ([1, 1], 23)


MONTHS = "month,x,y / 1,1,2 / 2,2,4 / 3,3,6"


@pytest.mark.parametrize(
    "second",
    [
        " /  / Annual / month,x,y / 2026,10,90 / 2027,12,100",
        " / ,, / 2027 in all,, / MONTH,X,Y / 2026,10,90 / 2027,12,100",
        " / y,month,x / 90,2026,10 / 100,2027,12",
        " /  / x,y / 10,90 / 12,100",
        " /  / Year:,2026 / month,x,y / 1,10,90 / 2,12,100",
        " /  / Annual figures,2026-2027, / month,x,y / 1,10,90 / 2,12,100",
    ],
)
def test_a_second_table(replay, second):
    assert "a second table starts" in (error := replay(MONTHS + second, "y ~ x").error)
    assert "say --table 1, --table 2 or --table all" in error
    assert fit(replay(MONTHS + second, "y ~ x", "--table=1")) == ([0, 2], 3)
    assert fit(replay(MONTHS + second, "y ~ x", "--table=2")) == ([40, 5], 2)
    both = np.polyfit([1, 2, 3, 10, 12], [2, 4, 6, 90, 100], 1)[::-1]
    assert fit(replay(MONTHS + second, "y ~ x", "--table=all")) == (list(both), 5)
    assert "only 2 have the fields" in replay(MONTHS + second, "y ~ x", "--table=3").error


@pytest.mark.parametrize(
    "header",
    [
        " / Annual / year,a,b",
        " / year,a,b",
        "month,x,price",
        "Annual / year,a,b",
        " / Annual / region,2026,2027",
    ],
)
def test_a_second_table_with_other_names(replay, header):
    text = f"{MONTHS} / {header} / 2026,10,90"
    for flags in ([], ["--table=all"]):
        assert "say --table 1, or remove" in replay(text, "y ~ x", *flags).error
    assert fit(replay(text, "y ~ x", "--table=1")) == ([0, 2], 3)


@pytest.mark.parametrize(
    "text",
    [
        f"{MONTHS} / {MONTHS}",
        f"{MONTHS} /  / \ufeff{MONTHS}",
        f"Report / {MONTHS} / Report / {MONTHS}",
        f"{MONTHS} / Total,6,12 / {MONTHS} / Total,6,12 /  / Notes / Source,our own,books",
        f"{MONTHS} / bad,very,bad / {MONTHS}",
        f"{MONTHS} / 4,, / {MONTHS}",
        f"{MONTHS} / ,, / May,, / 1,1,2 / 2,2,4 /  / June / 3,3,6",
    ],
)
def test_one_table_in_pieces(replay, text):
    assert fit(replay(text, "y ~ x")) == ([0, 2], 6)


def test_rows_that_lack_numbers_are_neither_units_nor_headers(replay):
    text = "city,country,x,y / Oslo,NO,, / Rome,IT,1,2 / ,,, / Bern,CH,?,? / Riga,LV,3,6"
    assert "4 rows: 2 learnt, 2 missing a feature" in replay(text, "y ~ x", "--missing=?").err


def test_a_repeated_header_of_numbers_is_not_learnt(replay):
    finished = replay("2020,2021 / 1,2 / 2,4 / 2020,2021 / 3,6", "`2021` ~ `2020`")
    assert (fit(finished), finished.err) == (([0, 2], 3), "3 rows: 3 learnt\n")


EAST, WEST = "a,1,3 / b,2,5 / c,4,9", "d,5,11 / e,8,17"


@pytest.mark.parametrize(
    "rows",
    [
        f"{EAST} / Subtotal,7,17 / {WEST} / Subtotal,13,28 / Grand Total,20,45",
        f"{EAST} / East Total,7,17 / {WEST} / West total,13,28 / TOTAL:,20,45",
        f"{EAST} / Total,7,17 / {WEST} / Total,13,28 / Total,20,45",
        f'{EAST} / {WEST} / "Total sales, net",20,45',
        f"{EAST} / {WEST} / Total,4,45 / Average,4,9" + " / A note" * 9,
        f"Total,20,45 / {EAST} / {WEST}",
        f"Total,20,45 / {EAST} / {WEST} / Total,20,45",
        f"All sum,20,45 / East Total,7,17 / {EAST} / West Total,13,28 / {WEST}",
        *(
            f"{EAST} / {WEST} / {label},20,45"
            for label in ("** Total **", "TOTAL_SALES", "Overall total (2027)")
        ),
        f"{EAST} / {WEST} / Total,20.1,45.3",
        f",kg,m / Total,20,45 / {EAST} / {WEST}",
        f"{EAST} / f,1,1,see note / {WEST} / Total,20,45",
        "1,1,3 / 2,2,5 / 3,4,9 / 4,5,11 / 5,8,17 / Total,3.9,9.5",
    ],
)
def test_totals_are_never_learnt(replay, rows):
    finished = replay(f"name,x,y / {rows}", "y ~ x")
    assert fit(finished) == ([1, 2], 5)
    assert "a row of totals" in finished.err
    assert "--keep-totals" in finished.err
    assert fit(replay(f"name,x,y / {rows}", "y ~ x", "--keep-totals"))[1] > 5


@pytest.mark.parametrize(
    "rows",
    [
        "sum,1,2 / sum,1,3",
        "sum,1,2 / sum,1,2 / mean,1,3 / sum,2,9",
        "Total,4,5 / Shell,1,2 / Total Gas,1,4",
        "Shell,0,30 / BP,1,21 / Total,1,19",
        "ok,1,2 / subtotal was wrong,2,4",
        "min,1013.1,293.2 / max,1013.5,293.4 / mean,1013.2,293.35",
        "summer,1,2 / consume,1,3 / totally,2,5",
    ],
)
def test_rows_that_only_sound_like_totals(replay, rows):
    assert fit(replay(f"op,x,y / {rows}", "y ~ x"))[1] == rows.count("/") + 1


def test_a_doubt_is_settled_by_a_row_far_below(replay):
    start = datetime(2027, 1, 1)
    times = [start + timedelta(minutes=17 * i) for i in range(2000)]
    rows = [f"{t:%d/%m/%Y %H:%M},{i % 7},{i % 5}" for i, t in enumerate(times)]
    flags, sizes = ["y ~ x", "--time=t", "--window=2d"], (999, blocks.BLOCK_BYTES)
    found = replay(" / ".join(["t,x,y", *rows]), *flags, sizes=sizes)
    assert found.json[0]["n"] == sum(t > times[-1] - timedelta(days=2) for t in times)


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("x;y / 1.234;1 / 7;2 / 1,5;3", 1242.5),
        ("x\ty / 1.234\t1 / 7,5\t2 / 1,5\t3", 1243),
        ("x;y / 1.234;1 / 7;2,5", 1241),
        ('x,y / 1.234,1 / "1,234",2', "--decimal point"),
        ('x,y / "1,5",1 / 2.5,2 / 3.5,2', "--decimal point"),
    ],
)
def test_decimal_marks_wherever_blocks_fall(replay, text, outcome):
    finished = replay(text, "y ~ x", "--sums")
    if isinstance(outcome, str):
        assert outcome in finished.error
    else:
        assert finished.json[0]["sums"]["sum(x)"] == outcome


def test_dates_in_two_orders_are_a_doubt(replay):
    text = "t,y / 13/01/2027,1 / 01/02/2027,2 / 02/14/2027,3"
    assert "--date-order" in replay(text, "y ~ month(t)").error


ARRAY = '[{"x": 1, "y": 2}, {"x": 2, "y": 4}]'


@pytest.mark.parametrize("cut", [ARRAY[:-1], ARRAY[:18], f"{ARRAY} / {ARRAY[:17]}", "["])
def test_a_json_array_that_was_cut_short(replay, cut):
    assert "never ends" in replay(cut, "y ~ x").error


@pytest.mark.parametrize("between", [" / ", "", ", / [] / "])
def test_several_json_arrays(replay, between):
    finished = replay(ARRAY + between + ARRAY, "y ~ .")
    assert (fit(finished), finished.err) == (([0, 2], 4), "4 rows: 4 learnt\n")


def test_the_dot_looks_at_a_hundred_json_rows(replay):
    rows = [{"x": i, "y": 2 * i} | ({"debug": i % 3} if i < 10 else {}) for i in range(100)]
    assert fit(replay(" / ".join(map(json.dumps, rows)), "y ~ .")) == ([0, 2], 100)


def test_a_header_that_starts_as_parquet_does(replay):
    assert fit(replay("PAR1,y / 1,2 / 2,4", "y ~ PAR1")) == ([0, 2], 2)


@pytest.mark.parametrize("role", ["--time", "--key", "--id", "--weight"])
def test_the_dot_may_leave_out_a_field_that_has_a_role(replay, role):
    assert fit(replay("t,x,y / 1,1,2 / 1,2,4", "y ~ . - t", role, "t")) == ([0, 2], 2)


@pytest.mark.parametrize("zone", ["+05:30", "-03:30"])
def test_parquet_types_that_polars_lacks(livefit, tmp_path, zone):
    offset = datetime.strptime(zone, "%z").utcoffset()
    times = [datetime(2027, 1, 1, hour, 10, tzinfo=timezone(offset)) for hour in (1, 5, 9)]
    table = {
        "t": pyarrow.array(times, pyarrow.timestamp("ms", zone)),
        "day": [date(2027, 1, 1)] * 3,
        "y": pyarrow.array(map(Decimal, ["1.5", "5.5", "9.5"]), pyarrow.decimal256(50, 2)),
    }
    parquet.write_table(pyarrow.table(table), tmp_path / "d")
    flags = ["y ~ hour(t)", "--time=t", "--window=5h", "--json"]
    assert fit(livefit("replay", tmp_path / "d", *flags)) == ([0.5, 1], 2)


@pytest.mark.parametrize(
    ("row", "flag", "reason"),
    [
        ("2,3,c,3,6", "--max-levels=2", "raise --max-levels"),
        ("2,3,c,3,6", "--max-keys=2", "raise --max-keys"),
        ("2,3,a,3,abc", "--max-levels=2", "y is text"),
        ("2,3,a,1e200,6", "--max-levels=2", "x is out of range"),
    ],
)
def test_under_label_time_a_reject_is_its_whole_row(replay, tmp_path, row, flag, reason):
    text = f"t,known,g,x,y / 0,1,a,1,2 / 1,2,b,2,4 / {row} / 3,4,a,4,8"
    flags = ["y ~ x", "--key=g"] if "keys" in flag else ["y ~ x + C(g)"]
    flags += [flag, "--time=t", "--label-time=known", "--rejects", tmp_path / "r"]
    assert replay(text, *flags).err.startswith("4 rows: 3 learnt, 1 rejected\n")
    [reject] = map(json.loads, (tmp_path / "r").read_text().splitlines())
    assert (reject["row"], reject["original"]) == (3, row)
    assert reason in reject["reason"]


def test_keys_that_look_alike_are_pointed_out(replay, caplog):
    assert len(replay("k,x,y / a,1,2 / a ,2,4", "y ~ x", "--key=k").json) == 2
    assert "the keys 'a' and 'a ' look alike" in caplog.text


@pytest.mark.parametrize("seed", range(8))
def test_the_kernel_and_arrow_read_a_csv_as_python_does(livefit, tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    separator, is_comma = chance.choice(",;\t|"), chance.random() < 0.5

    def number():
        value = chance.choice([chance.gauss(0, 1), chance.randint(-99, 99), chance.gauss(0, 1e9)])
        text = chance.choice(["{}", "{}", "{:.2f}", "{:e}", "{:.20f}"]).format(value)
        return chance.choices([text, f" {text}", "", "NA", "?"], [300, 1, 3, 1, 1])[0]

    texts = ["a", "b c", 'd "e"', "f\ng", f"h{separator}i", "é", "5'"]
    rows = [[chance.choice(texts), number(), chance.choice(texts), number()] for _ in range(400)]
    written = [[cell.replace(".", ",") if is_comma else cell for cell in row] for row in rows]
    dialect = {"delimiter": separator, "lineterminator": chance.choice(["\n", "\r\n"])}
    csv.writer(text := io.StringIO(), **dialect).writerows([["id", "x", "note", "y"], *written])
    (tmp_path / "d").write_bytes(text.getvalue().encode())

    kept = [row for row in rows if "?" not in row]
    expected = [(row[0], None if row[3] in ("", "NA") else float(row[3])) for row in kept]
    outputs = []
    for size in (chance.randint(50, 200), chance.randint(500, 3000), blocks.BLOCK_BYTES):
        monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
        livefit("replay", tmp_path / "d", "y ~ x", "--id=id", "--out", tmp_path / f"{size}.parquet")
        outputs.append(pl.read_parquet(tmp_path / f"{size}.parquet"))
        assert outputs[-1].select("id", "actual").rows() == expected
        assert outputs[-1].equals(outputs[0])
