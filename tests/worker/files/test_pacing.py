import numpy as np
import pytest

from livefit_worker.columns.batch import Batch
from livefit_worker.files import pacing


class FakeTime:
    now = 1.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


def release_times(monkeypatch, times, speed):
    monkeypatch.setattr(pacing, "time", clock := FakeTime())
    batches = [
        Batch(len(t), {"t": t}, {}, bytes) for t in np.array_split(np.array(times, float), 3)
    ]
    return [
        clock.now - 1
        for batch in pacing.paced(batches, speed, lambda batch: batch.columns["t"])
        for _ in range(batch.count)
    ]


def test_rows_a_second(monkeypatch):
    assert release_times(monkeypatch, range(300), "100") == pytest.approx(
        np.arange(300) / 100, abs=0.11
    )


def test_a_multiple_of_event_time_past_a_wild_time_and_a_pause(monkeypatch):
    times = [0, 60, 120, 1e9, 180, 240, 300, 1e6, 1e6 + 60, 1e6 + 120]
    assert release_times(monkeypatch, times, "60x") == pytest.approx(
        [0, 0, 1, 2, 3, 3, 4, 5, 10, 11], abs=0.11
    )


@pytest.mark.parametrize(("speed", "message"), [("0", "should be such as"), ("9x", "add --time")])
def test_a_bad_speed(livefit, tmp_path, speed, message):
    (tmp_path / "f").write_text("x,y\n")
    assert message in livefit("replay", tmp_path / "f", "y ~ x", "--speed", speed).error
