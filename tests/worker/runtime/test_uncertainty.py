"""Calibration, alarms and pooling on a broker: over partitions, workers and restarts."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from pytest import approx

from benchmarks import pooling, streams
from benchmarks.uncertainty import coverage
from livefit import Regression
from tests.support.backlogs import dealt, error, meet_backlog, predicted, published, send
from tests.support.data import rough
from tests.support.streams import wait_until


@pytest.mark.usefixtures("shared_data")
@pytest.mark.parametrize("workers", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_a_real_stream_over_partitions_is_calibrated(stream, start_worker, show, workers):
    formula, frame = streams.STREAMS["hour.csv"], streams.stream("hour.csv")
    frame = dealt(frame.with_columns(t=1.3e9 + 3600 * pl.int_range(pl.len())), 6)
    stream.create(6)
    send(stream, frame[:3000])
    stream.run(formula, **(model := {"time": "t", "id": "id"}))
    meet_backlog(stream, frame[3000:], partial(start_worker, formula, **model), workers, 3000)
    found = coverage(published(stream))
    assert (found.overall, found.worst_stretch > 0.9) == (approx(0.95, abs=0.01), True)

    (alone := Regression(formula)).learn_many(frame)
    [ours], [classical] = show("--covariance"), show("--inference=classical")
    assert (ours["inference"], classical["inference"]) == ("calibrated", "classical")
    assert ours["covariance"]["temp"]["temp"] ** 0.5 == approx(
        alone.fit().terms[1].std_error, rel=0.2
    )
    assert ours["terms"][1]["std_error"] > 3 * classical["terms"][1]["std_error"]


def test_a_gross_value_raises_an_alarm_that_names_its_offset(stream, start_worker, caplog):
    frame = dealt(rough(400), 2)
    frame[301, "y"] = 1e9
    stream.create(2)
    send(stream, frame[:300], stamps=True)
    health = start_worker()
    wait_until(lambda: predicted([health]) == 300)
    assert "outlier" not in health.alarms
    send(stream, frame[300:], stamps=True)
    wait_until(lambda: "outlier" in health.alarms)
    assert "at partition 1, offset 150 (2023-11-14T22:18:21Z): y is 1e+09" in caplog.text


def test_workers_pool_the_keys_of_all_partitions(stream, start_worker, show):
    frame = pooling.simulated(1500).with_columns(t=1.7e9 + pl.int_range(pl.len()))
    frame = frame.with_columns(partition=pl.col("key") % 3)  # so the fourth has no key yet
    model = {"key": "key", "pool": 4, "time": "t", "id": "id"}
    stream.create(4)
    healths = meet_backlog(stream, frame, partial(start_worker, **model), 2)
    alone = Regression("y ~ x", key="key", pool=4)
    assert error(published(stream)) == approx(error(alone.predict_learn_many(frame)), rel=0.01)

    stream.send([{"key": "new", "x": 1, "t": 1.8e9, "id": len(frame)}], partition=3)
    wait_until(lambda: predicted(healths) == len(frame) + 1)
    last = published(stream).row(-1, named=True)
    assert (last["status"], last["prediction"]) == ("ok", approx(3, abs=0.1))
    slopes = {d["key"]: d["terms"][1]["estimate"] for d in show()}
    assert slopes == approx({f.key: f.terms[1].estimate for f in alone.fits()}, abs=0.05)
    assert np.std(list(slopes.values())) > 0.2
