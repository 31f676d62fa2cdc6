"""The services' own commands and health checks, as processes: these tests need no Docker engine."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import pytest
import yaml

from livefit_worker.cli.arguments import read_settings
from livefit_worker.cli.main import COMMANDS
from livefit_worker.local.broker import free_ports
from tests.conftest import unavailable
from tests.support.streams import wait_until

ROOT = Path(__file__).parents[2]


def test_compose_s_services(stream):
    text = (ROOT / "docker-compose.yml").read_text()
    metrics, page = map(str, free_ports([0, 0]))
    services = yaml.safe_load(text.replace("9750", metrics).replace("8750", page))["services"]
    assert all(p.startswith("127.0.0.1:") for s in services.values() for p in s.get("ports", ()))
    here = {"LIVEFIT_BROKERS": stream.brokers, "LIVEFIT_TOPIC": stream.topic}
    here |= {"LIVEFIT_HOST": "127.0.0.1", "LIVEFIT_TOKEN": "secret"}
    here["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    stream.create(4)

    with contextlib.ExitStack() as stack:
        for name in ("feeder", "worker", "dashboard"):
            service = services[name]
            environment = os.environ | service["environment"] | here
            command = service.get("entrypoint", ["livefit"]) + service["command"]
            process = subprocess.Popen(command, env=environment, start_new_session=True)
            stack.enter_context(process)
            stack.callback(os.killpg, process.pid, 15)
            if check := service.get("healthcheck", {}).get("test"):
                probe = {"args": check[1:], "env": environment, "capture_output": True}
                wait_until(lambda probe=probe: subprocess.run(**probe).returncode == 0)
        client = httpx.Client(base_url=f"http://127.0.0.1:{page}", auth=("", "secret"))
        wait_until(lambda: client.get("/api/model?key=sensor-07").json().get("n", 0) > 3)

        served = httpx.get(f"http://127.0.0.1:{metrics}/metrics").text
        for name in re.findall(r"livefit_\w+", (ROOT / "deploy/alerts.yml").read_text()):
            assert f"# TYPE {name} " in served


def test_the_alert_rules():
    if not shutil.which("promtool"):
        unavailable("needs promtool, which comes with Prometheus")
    command = ["promtool", "test", "rules", ROOT / "tests/deploy/alerts_test.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    cases, rules = (
        yaml.safe_load(path.read_text()) for path in (command[-1], ROOT / "deploy/alerts.yml")
    )
    fired = {
        c["alertname"]
        for test in cases["tests"]
        for c in test["alert_rule_test"]
        if c.get("exp_alerts")
    }
    assert fired == {rule["alert"] for rule in rules["groups"][0]["rules"]}


def test_no_two_services_build_one_tag():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    tags = [service.get("image", name) for name, service in services.items() if "build" in service]
    assert len(set(tags)) == len(tags) > 0


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_the_kubernetes_config_suits_both_commands(monkeypatch, ending):
    for name in ("LIVEFIT_PASSWORD", "LIVEFIT_TOKEN"):
        monkeypatch.setenv(name, "secret" + ending)
    path, kinds = ROOT / "deploy/kubernetes/livefit.toml", [c.settings for c in COMMANDS.values()]
    for command in ("run", "dashboard"):
        settings = read_settings(COMMANDS[command].settings, {"config": path}, kinds)
        assert {s.get_secret_value() for s in (settings.password, settings.token)} == {"secret"}
        assert (settings.protocol, settings.name) == (
            "SASL_SSL",
            tomllib.loads(path.read_text())["topic"],
        )
