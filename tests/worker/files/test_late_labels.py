import json

import numpy as np
import polars as pl
import pytest
from pytest import approx

from livefit import Regression
from livefit_worker.files import blocks
from tests.support.answers import D, assert_fit_of_d, estimates
from tests.support.data import rough, trips

ROWS = [{"id": f"r{i}", "t": i, "x": row["x"]} for i, row in enumerate(D)]
LABELS = [{"id": f"r{i}", "known": 9 + i, "y": row["y"]} for i, row in enumerate(D)]


@pytest.fixture
def join(livefit, tmp_path):
    def run(rows, labels, *flags, formula="y ~ x"):
        for name, lines in (("rows", rows), ("labels", labels)):
            (tmp_path / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
        files = [
            "--labels",
            tmp_path / "labels",
            "--rejects",
            tmp_path / "r",
            "--out",
            tmp_path / "o.jsonl",
        ]
        done = livefit("replay", tmp_path / "rows", formula, "--id=id", "--json", *files, *flags)
        outputs = ((tmp_path / name).read_text().splitlines() for name in ("o.jsonl", "r"))
        return done, *(list(map(json.loads, lines)) for lines in outputs)

    return run


TIMED = ["--time=t", "--label-time=known"]


@pytest.mark.parametrize("block_bytes", [300, blocks.BLOCK_BYTES])
@pytest.mark.parametrize("files", [1, 2])
def test_each_row_is_predicted_from_the_labels_known_by_then(
    livefit, tmp_path, monkeypatch, block_bytes, files
):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    frame, formula = trips(150), "log(y) ~ x + C(zone) + lag(x)"
    labels = frame.drop_nulls("y").sort("known")
    flags = [
        *TIMED,
        "--key=k",
        "--id=id",
        "--json",
        "--compare=river-bayes",
        "--out",
        tmp_path / "o.parquet",
    ]
    if files == 2:
        labels.select("id", "known", "y").write_csv(tmp_path / "labels.csv")
        flags += ["--labels", tmp_path / "labels.csv"]
    frame.drop(["y", "known"] if files == 2 else []).write_csv(tmp_path / "rows.csv")
    finished = livefit("replay", tmp_path / "rows.csv", formula, *flags)
    published = pl.read_parquet(tmp_path / "o.parquet")
    assert f"{frame['y'].null_count()} never labelled" in finished.err

    frame = frame.with_columns(before=pl.col("x").shift().over("k"))
    labels = frame.drop_nulls("y").sort("known")
    for row, found in zip(frame.to_dicts(), published.to_dicts(), strict=True):
        model = Regression("log(y) ~ x + C(zone) + before")
        model.learn_many(labels.filter(pl.col("known") < row["t"], k=row["k"]))
        expected = model.predict_one(row)
        assert (found["id"], found["n"], found["status"]) == (row["id"], *expected[3:])
        assert expected.status != "ok" or found["prediction"] == approx(expected.prediction)
    scored = published.filter(status="ok").join(labels, on="id")
    for document in finished.json:
        rows, [rival] = scored.filter(k=document["key"]), document["compared"]
        for name, scores in (("prediction", document["scores"]), ("river_bayes", rival["scores"])):
            assert scores["lifetime"]["mae"] == approx((rows["y"].log() - rows[name]).abs().mean())
        covered = rows["y"].log().is_between(rows["lower"], rows["upper"])
        assert document["scores"]["lifetime"]["coverage"] == approx(covered.mean())


@pytest.mark.parametrize("files", [1, 2])
def test_files_need_not_be_in_the_order_of_time(livefit, tmp_path, monkeypatch, files):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 500)
    found, flags = [], ["--labels", tmp_path / "d"] * (files - 1)
    for order in ("t", "x"):
        frame = trips(200).sort(order).drop_nulls()
        frame.write_csv(tmp_path / "d")
        frame.drop(["y"] * (files - 1)).write_csv(tmp_path / "rows")
        found.append(
            livefit("replay", tmp_path / "rows", "y ~ x", "--id=id", "--json", *TIMED, *flags).json
        )
    assert found[0] == found[1]


@pytest.mark.parametrize("order", [1, -1])
def test_without_times_the_files_go_row_by_row(join, order):
    done, predictions, rejects = join(ROWS, LABELS[::order])
    assert_fit_of_d(done.json)
    assert [p["n"] for p in predictions] == ([0, 1, 2, 3, 4] if order == 1 else [0, 0, 0, 1, 3])
    assert not rejects


def test_labels_that_cannot_be_used_are_rejects(join):
    bad = [{"id": "r0", "y": "abc"}, {"id": "r0", "y": 1e200}, {"id": "r0"}, {"y": 1}]
    others = [{"id": "r1", "y": 9}, {"id": "nobody", "y": 9}]
    done, _, rejects = join([*ROWS, {"id": "lonely", "x": 1}, {"x": 1}], bad + LABELS + others)
    assert_fit_of_d(done.json)
    reasons = {reject["row"]: reject["reason"] for reject in rejects if "file" in reject}
    words = ["text", "out of range", "y is missing", "id is missing", "duplicate", "unmatched"]
    for row, word in zip([1, 2, 3, 4, 10, 11], words, strict=True):
        assert word in reasons.pop(row)
    assert not reasons
    assert json.loads(rejects[-1]["original"]) == others[1]
    assert "7 rows: 5 learnt, 1 never labelled, 1 rejected" in done.err
    assert "11 labels: 5 matched" in done.err


def test_a_row_with_its_own_target_needs_no_label(join):
    done, _, [reject] = join([ROWS[0] | {"y": 2}, *ROWS[1:]], LABELS, *TIMED)
    assert_fit_of_d(done.json)
    assert "duplicate" in reject["reason"]


def test_a_row_waits_only_so_long(join):
    late = {"id": "late", "known": 500, "y": 0}
    done, _, [reject] = join(
        [*ROWS, {"id": "late", "t": 5, "x": 0}], [*LABELS, late], *TIMED, "--label-wait=1m"
    )
    assert_fit_of_d(done.json)
    assert "--label-wait" in reject["reason"]


def test_one_wild_time_expires_nothing(join, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 40)
    rows = [*ROWS[:3], {"id": "wild", "t": 1e9, "x": 0}, *ROWS[3:]]
    assert_fit_of_d(join(rows, LABELS, *TIMED, "--label-wait=1m")[0].json)


def test_past_the_cap_the_oldest_rows_go(join, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 40)
    done, _, rejects = join(ROWS, LABELS, *TIMED, "--max-pending=3")
    assert estimates(done.json[0]) == approx(np.polyfit([3, 4, 5], [5, 4, 5], 1)[::-1], abs=1e-12)
    assert len(rejects) == 2
    assert "2 rows could not wait: raise --max-pending" in done.err


def test_a_lag_of_the_late_target_is_refused(livefit, tmp_path):
    (tmp_path / "d").write_text("t,known,y\n1,2,3\n")
    assert (
        "lag(y) is not known in time"
        in livefit("replay", tmp_path / "d", "y ~ lag(y)", *TIMED).error
    )


@pytest.mark.parametrize("delay", [0.5, 30.5])
def test_published_intervals_hold_when_labels_are_late(livefit, tmp_path, monkeypatch, delay):
    frame = rough(6000).with_columns(id=pl.int_range(6000), known=pl.col("t") + delay)
    frame.write_csv(file := tmp_path / "d.csv")
    outputs = []
    for block_bytes in (20_000, blocks.BLOCK_BYTES):
        monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
        flags = ["--id=id", *TIMED, "--json", "--out", tmp_path / "o.parquet"]
        [document] = livefit("replay", file, "y ~ x", *flags).json
        outputs.append(pl.read_parquet(tmp_path / "o.parquet"))
    assert outputs[0].equals(outputs[1])
    is_inside = frame["y"].is_between(outputs[0]["lower"], outputs[0]["upper"])
    covered = is_inside.filter(outputs[0]["status"] == "ok").mean()
    assert document["scores"]["lifetime"]["coverage"] == approx(covered)
    assert covered == approx(0.95, abs=0.01)
    assert (document["intervals"], document["inference"]) == ("calibrated", "calibrated")


def test_a_gross_label_is_logged_with_its_row_s_id(join, caplog):
    rows = rough(300).select("t", "x", "y", id=pl.format("r{}", pl.int_range(300)))
    rows[200, "y"] = 1e9
    join(
        rows.drop("y").to_dicts(), rows.select("id", "y", known=pl.col("t") + 9).to_dicts(), *TIMED
    )
    assert "outlier in the model at id r200: y is 1e+09" in caplog.text
