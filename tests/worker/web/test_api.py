import contextlib
import io
import json
import socket
import time

import httpx
import numpy as np
import polars as pl
import pytest
from fastapi import Response
from fastapi.testclient import TestClient
from pytest import approx

from livefit.engine import Engine
from livefit.options import Options
from livefit_worker.settings.web import WebSettings
from livefit_worker.web import api, history
from livefit_worker.web.dashboard import dashboard
from livefit_worker.web.dashboard_state import DashboardState
from livefit_worker.web.listening import address_of, listen
from livefit_worker.web.server import Guard
from tests.support.answers import D, assert_fit_of_d
from tests.support.streams import wait_until


def learn(state, key, rows):
    with state.lock:
        state.engine.step(pl.DataFrame(rows), len(rows), {}, pl.Series([key] * len(rows)))
        state.note_change()


@pytest.fixture
def state():
    state = DashboardState("test", Engine(Options(formula="y ~ x")), is_keyed=True)
    learn(state, "=d", D)
    learn(state, "Noisy", [{"x": row["x"], "y": 100 * row["y"]} for row in D])
    return state


@contextlib.contextmanager
def client_of(state, **settings):
    with (
        listen("127.0.0.1", 0) as listener,
        dashboard(state, WebSettings(**settings), listener),
        httpx.Client(base_url=address_of(listener), trust_env=False) as client,
    ):
        yield client


@pytest.fixture
def client(state):
    with client_of(state) as client:
        yield client


def test_list_refit_and_predict(client):
    assert [model["key"] for model in client.get("api/models").json()] == ["Noisy", "=d"]
    assert [model["key"] for model in client.get("api/models?search=OIS").json()] == ["Noisy"]
    answer = client.post("api/predict", json={"key": "=d", "row": {"x": "6", "y": 1}}).json()
    assert answer == approx(
        {"prediction": 5.8, "lower": 1.675078, "upper": 9.924922, "n": 5, "status": "ok"}
    )
    assert_fit_of_d([client.get("api/model", params={"key": "=d"}).json()])
    assert "/api/predict" in client.get("openapi.json").json()["paths"]


def test_mistakes_are_named(client):
    unknown = client.get("api/model?key=nobody")
    assert (unknown.status_code, unknown.json()["detail"]) == (404, "no model has the key 'nobody'")
    text = client.post("api/predict", json={"key": "=d", "row": {"x": "six"}})
    assert (text.status_code, text.json()["detail"][:9]) == (422, "x is text")
    nan = client.post(
        "api/predict", content='{"x": NaN}', headers={"content-type": "application/json"}
    )
    assert (nan.status_code, nan.json()["detail"]) == (422, "body.row: Field required")
    assert client.post("api/predict", content=bytes(2 << 20)).status_code == 413


def test_the_export_keeps_keys_as_text(client):
    table = pl.read_csv(io.BytesIO(client.get("api/export.csv").content))
    assert table.select("key", "name", "estimate").row(1) == ("'=d", "x", approx(0.6))
    assert len(table) == 4


def test_events_bring_the_whole_history_and_then_what_is_new(state, client):
    with client.stream("GET", "api/events?key=%3Dd") as response:
        updates = (
            json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: ")
        )
        views = (update["view"] for update in updates if update["view"])
        first = next(views)
        learn(state, "=d", D)
        second = next(views)
    assert (first["is_first"], [point["learnt"] for point in first["history"]]) == (True, [5])
    assert (second["is_first"], [point["learnt"] for point in second["history"]]) == (False, [10])


def test_nothing_is_computed_for_a_stalled_browser(state, client, monkeypatch):
    monkeypatch.setattr(api, "UPDATE_INTERVAL_S", 0.001)
    views, view = [], state.view
    monkeypatch.setattr(state, "view", lambda *asked: views.append(asked) or view(*asked))

    def is_left_alone():
        before = len(views)
        for _ in range(30):
            state.note_change()
            time.sleep(0.01)
        return len(views) == before > 10

    with socket.create_connection((client.base_url.host, client.base_url.port)) as stalled:
        stalled.sendall(b"GET /api/events HTTP/1.1\r\nhost: localhost\r\n\r\n")
        wait_until(is_left_alone)
        assert client.get("api/models").status_code == 200


def test_history_is_bounded_and_spans_the_whole_past(state):
    for x in np.random.default_rng(0).normal(size=1000):
        learn(state, "=d", [{"x": x, "y": 1}])
        points = [point.learnt for point in state.view("=d", None).history]
    assert (points[0], points[-1]) == (5, 1005)
    assert len(points) <= history.MAX_POINTS
    assert np.diff(points).max() < 30


def test_loopback_answers_only_to_its_own_names(client):
    assert client.get("", headers={"host": "localhost:1"}).status_code == 200
    assert client.get("", headers={"host": "localhost.example"}).status_code == 400
    assert "default-src 'self'" in client.get("").headers["content-security-policy"]


def test_with_a_token_all_else_needs_it(state):
    with client_of(state, token="secret") as client:
        for path in ("", "page/main.js", "plotly.js", "api/models", "api/events", "openapi.json"):
            assert client.get(path, headers={"authorization": "Bearer wrong"}).status_code == 401
        assert (
            client.get("api/models", headers={"authorization": "Bearer secret"}).status_code == 200
        )
        assert client.get("", auth=("anyone", "secret")).status_code == 200


def test_beyond_loopback_only_health_and_metrics_are_open(livefit):
    client = TestClient(Guard(Response(), WebSettings(host="0.0.0.0", token="secret")))
    paths = ["/healthz", "/readyz", "/metrics", "/", "/api/models"]
    assert [client.get(path).status_code for path in paths] == [200, 200, 200, 401, 401]
    assert (
        "needs a token" in livefit("dashboard", "--brokers=b", "--name=n", "--host=0.0.0.0").error
    )


def test_a_taken_port_stops_a_replay_before_it_writes(livefit, tmp_path):
    pl.DataFrame(D).write_csv(tmp_path / "d.csv")
    (out := tmp_path / "out.csv").write_text("precious")
    with listen("127.0.0.1", 0) as taken:
        flags = ["--dashboard", "--http-port", taken.getsockname()[1], "--out", out]
        assert "cannot listen" in livefit("replay", tmp_path / "d.csv", "y ~ x", *flags).error
    assert out.read_text() == "precious"


def test_a_replay_that_is_stopped_leaves_a_whole_file(serve, tmp_path):
    pl.DataFrame(D * 1000).write_csv(tmp_path / "d.csv")
    flags = ["--dashboard", "--http-port=0", "--speed=20", "--out", tmp_path / "out.parquet"]
    process, address = serve("replay", tmp_path / "d.csv", "y ~ x", *flags)
    wait_until(lambda: httpx.get(address + "api/status", trust_env=False).json()["learnt"] > 5)
    process.terminate()
    assert process.wait(30) == 0
    assert 5 < len(pl.read_parquet(tmp_path / "out.parquet")) < 5000


def test_a_worker_s_metrics_and_health(stream, serve):
    stream.send([*D, b"bad"])
    flags = [*stream.flags, "--topic", stream.topic, "--metrics-port", 0]
    _, address = serve("run", "y ~ x", *flags, label="metrics")
    with httpx.Client(base_url=address, trust_env=False) as client:
        wait_until(lambda: 'livefit_learnt_total{partition="0"} 5.0' in client.get("metrics").text)
        assert 'livefit_rejects_total{partition="0"} 1.0' in client.get("metrics").text
        assert 'livefit_lag{partition="0"} 0.0' in client.get("metrics").text
        assert [client.get(path).status_code for path in ("healthz", "readyz")] == [200, 200]
