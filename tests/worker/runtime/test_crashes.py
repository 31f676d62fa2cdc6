"""Exactly once, as a `read_committed` consumer of another make sees it."""

import json
import os
import random
import signal
import threading
import time
from pathlib import Path

import polars as pl
import pytest
import statsmodels.formula.api as smf
from pytest import approx

from tests.support.answers import D, assert_fit_of_d, estimates
from tests.support.crashing_worker import COMMIT_STEPS as STEPS
from tests.support.marks import sampled
from tests.support.streams import wait_until


def start_doomed(stream, step, how):
    environment = os.environ | {"FATE": f"{how} {step}"}
    root = Path(__file__).parents[3]
    return stream.start("y ~ x", module="tests.support.crashing_worker", env=environment, cwd=root)


@pytest.mark.parametrize("step", sampled(STEPS, 3))
def test_killed_at_each_step_of_the_commit(stream, livefit, step):
    stream.send(D[:3])
    stream.run()
    stream.send([*D[3:], b"bad"])
    assert start_doomed(stream, step, "SIGKILL").wait(60) == -signal.SIGKILL
    stream.run()

    assert_fit_of_d(livefit("show", *stream.flags, "--json").json)
    assert_fit_of_d(stream.read(".coefficients")[-1:])
    assert [(p["offset"], p["n"]) for p in stream.read(".predictions")] == [
        (i, i) for i in range(5)
    ]
    assert [reject["offset"] for reject in stream.read(".rejects")] == [5]
    if step in STEPS[1:3]:
        assert len(stream.read(".predictions", isolation="read_uncommitted")) == 7


@pytest.mark.parametrize("step", sampled(STEPS[:3], 3))
def test_a_frozen_worker_wakes_to_find_itself_replaced(stream, livefit, step):
    stream.send(D[:4])
    frozen = start_doomed(stream, step, "SIGSTOP")
    os.waitid(os.P_PID, frozen.pid, os.WSTOPPED)
    stream.run()
    stream.send(D[4:])
    frozen.send_signal(signal.SIGCONT)
    wait_until(lambda: stream.committed() == 5)

    assert_fit_of_d(livefit("show", *stream.flags, "--json").json)
    assert [(p["offset"], p["n"]) for p in stream.read(".predictions")] == [
        (i, i) for i in range(5)
    ]


@pytest.mark.slow
def test_real_data_through_random_kills_equals_its_replay(stream, livefit, shared_data, tmp_path):
    path, formula = shared_data / "real/hour.csv", "cnt ~ temp + hum + windspeed + hr + I(hr**2)"
    frame = pl.read_csv(path, infer_schema_length=None)
    rows, producer = frame.to_dicts(), stream.producer()
    seed = int(os.environ.get("LIVEFIT_TEST_SEED", "0"))
    chance, kills = random.Random(seed), 6

    def trickle(share):
        for start in range(0, len(share), 50):
            stream.send(share[start : start + 50], producer)
            time.sleep(0.01)

    size = len(rows) // kills + 1
    for start in range(0, len(rows), size):
        worker = stream.start(formula)
        stream.send(rows[start : start + 1], producer)
        wait_until(lambda start=start: stream.committed() > start)
        feeder = threading.Thread(target=trickle, args=(rows[start + 1 : start + size],))
        feeder.start()
        time.sleep(chance.uniform(0, 0.6))
        worker.kill()
        feeder.join()
    assert stream.committed() < len(rows)
    stream.run(formula)

    assert livefit("replay", path, formula, "--out", tmp_path / "replay.jsonl").status == 0
    replayed = list(map(json.loads, (tmp_path / "replay.jsonl").read_text().splitlines()))
    for prediction in replayed:
        prediction |= {"partition": 0, "offset": prediction.pop("row") - 1}
    assert stream.read(".predictions") == replayed
    [document] = livefit("show", *stream.flags, "--json").json
    assert estimates(document) == approx(
        list(smf.ols(formula, frame.to_pandas()).fit().params), rel=1e-10
    )
