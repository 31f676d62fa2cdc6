"""`/metrics`, `/healthz` and `/readyz`."""

from collections.abc import Iterator

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from livefit.results import STATUSES, UNLEARNT
from livefit_worker.runtime.health import ALARMS, Health
from livefit_worker.runtime.state import Progress

_COUNTERS = {
    "predictions": "Predictions committed",
    "learnt": "Rows learnt",
    "rejects": "Records rejected",
    "tombstones": "Tombstones passed over",
    "expired": "Idle models dropped",
}
_JOIN_FIGURES: dict[str, tuple[type[CounterMetricFamily | GaugeMetricFamily], str]] = {
    "matched": (CounterMetricFamily, "Late labels that found their rows"),
    "unlabelled": (CounterMetricFamily, "Rows whose label never came"),
    "waiting_rows": (GaugeMetricFamily, "Rows that wait for a label"),
    "waiting_labels": (GaugeMetricFamily, "Labels that wait for a row"),
}


def _statuses(progress: Progress) -> dict[str, int]:
    return dict.fromkeys(STATUSES, 0) | progress.statuses


def _unlearnt(progress: Progress) -> dict[str, int]:
    others = {"rejected": progress.rejects, "never_labelled": progress.unlabelled}
    return dict.fromkeys(UNLEARNT, 0) | progress.unlearnt | others


_BREAKDOWNS = (
    ("predictions_by_status", "status", "Predictions committed, by status", _statuses),
    ("unlearnt", "reason", "Records that were not learnt, by reason", _unlearnt),
)


def add_monitoring(app: FastAPI, health: Health) -> None:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_HealthCollector(health))

    @app.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/healthz", response_class=PlainTextResponse)
    def liveness(response: Response) -> str:
        """503 when the main loop has hung."""
        return _verdict(response, health.is_alive, "hung")

    @app.get("/readyz", response_class=PlainTextResponse)
    def readiness(response: Response) -> str:
        """503 until the models are restored, and while records cannot be handled."""
        return _verdict(response, health.is_ready, "not ready")


def _verdict(response: Response, is_well: bool, complaint: str) -> str:
    response.status_code = 200 if is_well else 503
    return "ok" if is_well else complaint


class _HealthCollector(Collector):
    def __init__(self, health: Health) -> None:
        self._health, self._highest = health, dict[tuple[object, ...], int]()

    def _rising(self, count: int, *series: object) -> int:
        """A count falls when a jump in time is taken back, which would pass for a restart."""
        count = self._highest[series] = max(count, self._highest.get(series, 0))
        return count

    def collect(self) -> Iterator[Metric]:
        health = self._health
        for name, meaning in _COUNTERS.items():
            counter = CounterMetricFamily(f"livefit_{name}", meaning, labels=["partition"])
            for partition, progress in health.progress.items():
                counter.add_metric(
                    [str(partition)], self._rising(getattr(progress, name), name, partition)
                )
            yield counter
        for name, label, meaning, counts in _BREAKDOWNS:
            counter = CounterMetricFamily(f"livefit_{name}", meaning, labels=["partition", label])
            for partition, progress in health.progress.items():
                for kind, count in counts(progress).items():
                    counter.add_metric(
                        [str(partition), kind], self._rising(count, name, partition, kind)
                    )
            yield counter
        joins = {
            partition: dict(p) | dict(p.labels)
            for partition, p in health.progress.items()
            if p.labels
        }
        for name, (family, meaning) in _JOIN_FIGURES.items():
            metric = family(f"livefit_{name}", meaning, labels=["partition"])
            for partition, join in joins.items():
                metric.add_metric([str(partition)], join[name])
            yield metric
        alarm = GaugeMetricFamily("livefit_alarm", "1 while this is wrong", labels=["kind"])
        for kind in ALARMS:
            alarm.add_metric([kind], kind in health.alarms)
        yield alarm
        lag = GaugeMetricFamily("livefit_lag", "Offsets not yet committed", labels=["partition"])
        for partition, offsets in health.lag.items():
            lag.add_metric([str(partition)], offsets)
        yield lag
        yield GaugeMetricFamily("livefit_models", "Models in memory", health.models)
        yield GaugeMetricFamily("livefit_memory_share", "Of --max-memory", health.memory_share)
        yield GaugeMetricFamily("livefit_ready", "1 when /readyz is ok", health.is_ready)
        yield CounterMetricFamily("livefit_restarts", "Restores after an error", health.restarts)
