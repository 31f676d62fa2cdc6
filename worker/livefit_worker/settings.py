"""Every option, declared once. Flags, `LIVEFIT_*` variables and the config file all fill these."""

import contextlib
import ipaddress
import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, model_validator

from livefit.errors import LivefitError
from livefit.options import Options
from livefit.terms.parser import parse

MESSAGE_KEY, MESSAGE_TIME = "@key", "@time"

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$", max_length=230)]


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True, defer_build=True
    )
    flags_only: ClassVar[tuple[str, ...]] = ()
    """Options that the config file and the environment do not set for this command."""


class ModelSettings(Settings, Options):
    """What is fitted."""

    model_config = ConfigDict(extra="ignore")

    key: str | None = None
    """fit one model for each value of this field; @key is the Kafka message key"""
    id: str | None = None
    """copy this field into each prediction"""

    @property
    def labels(self) -> list[str]:
        return [field for field in (self.key, self.id) if field is not None]

    @property
    def fields(self) -> list[str]:
        """Every field that is read."""
        return list(dict.fromkeys(self.input_fields + self.labels))

    @property
    def text_fields(self) -> set[str]:
        """Those that may be other than numbers."""
        marked = [field for field in self.input_fields if self.marks(field)]
        return {*parse(self.formula).text_fields, *self.labels, *marked, *filter(None, [self.time])}

    @property
    def optional_fields(self) -> set[str]:
        """Those that a table may lack."""
        return set()

    @property
    def reserved_fields(self) -> list[str | None]:
        return [*super().reserved_fields, *self.labels]

    def model_only(self) -> "ModelSettings":
        return ModelSettings.of(**self.model_dump(include=set(ModelSettings.model_fields)))


class ReportSettings(Settings):
    as_json: bool = Field(False, alias="json")
    """print the model documents as JSON"""
    sums: bool = False
    """print the running sums too"""


class WebSettings(Settings):
    host: str = "127.0.0.1"
    """the address to serve HTTP on; any but loopback needs a token"""
    http_port: int = Field(8750, ge=0, le=65535)
    """the dashboard's port; 0 takes any free one"""
    token: SecretStr | None = Field(None, min_length=1)
    """the dashboard's password, best given as LIVEFIT_TOKEN"""

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if getattr(self, "dashboard", True) and not self.token and not is_loopback(self.host):
            raise LivefitError(f"a dashboard on {self.host} needs a token: set LIVEFIT_TOKEN")
        return self


class _MayHaveDashboard(WebSettings):
    dashboard: bool = False
    """serve the live dashboard too"""


class ReplaySettings(_MayHaveDashboard, ReportSettings, ModelSettings):
    file: Path
    """CSV, JSON Lines or Parquet; - is standard input"""
    out: Path | None = None
    """write predictions to this .csv, .jsonl or .parquet file"""
    rejects: Path | None = None
    """keep rejected rows in this file, as JSON Lines"""
    load: Path | None = None
    """start from the models in this file"""
    save: Path | None = None
    """save the models to this file"""
    speed: str | None = None
    """pace the replay: rows a second (500), or a multiple of event time (60x, with --time)"""

    @model_validator(mode="after")
    def _speed_is_a_rate(self) -> Self:
        if self.speed is not None:
            if not re.fullmatch(r"(?=.*[1-9])[0-9]+\.?[0-9]*x?", self.speed):
                raise LivefitError(f"--speed {self.speed!r}: should be such as 500, or 60x")
            if self.speed.endswith("x") and not self.time:
                raise LivefitError(f"--speed {self.speed} needs the rows' times: add --time")
        return self

    @property
    def optional_fields(self) -> set[str]:
        """Loaded models may be given rows only to predict."""
        needed = {*parse(self.formula).features, *self.labels}
        return set(self.fields) - needed if self.load else set()


class PipelineSettings(Settings):
    brokers: str
    """Kafka's address, as host:port[,host:port]"""
    name: TopicName
    """the pipeline's name, which prefixes its topics (default: the input topic)"""

    @model_validator(mode="before")
    @classmethod
    def _name_after_topic(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"name": given["topic"]} | given if "topic" in given else given


class _InputSettings(Settings):
    topic: TopicName
    """the input topic"""


class RunSettings(_MayHaveDashboard, PipelineSettings, _InputSettings, ModelSettings):
    start: Literal["earliest", "latest"] | datetime = Field("earliest", alias="from")
    """where a new pipeline starts: earliest, latest, or a time such as 2027-01-31T09:00Z"""
    load: Path | None = None
    """start a new pipeline from the models that `replay --save` wrote; needs --from"""
    until_end: bool = False
    """stop after the records that the topic holds now"""
    accept_gap: bool = False
    """carry on when Kafka has deleted records that were never read"""
    failover_s: float = Field(10, ge=1, le=240)
    """seconds before a silent worker loses its partitions and its open transaction"""
    metrics_port: int | None = Field(None, ge=0, le=65535)
    """serve /metrics, /healthz and /readyz on this port"""

    @model_validator(mode="after")
    def _load_needs_a_start(self) -> Self:
        if self.load and "start" not in self.model_fields_set:
            raise LivefitError("--load needs --from: say where the saved models' data ended")
        return self

    def model_only(self) -> ModelSettings:
        time = self.time or (MESSAGE_TIME if self.needs_time else None)
        return super().model_only().model_copy(update={"time": time})


class ShowSettings(ReportSettings, PipelineSettings):
    flags_only = ("key",)  # elsewhere it names a field

    key: str | None = None
    """show only the model of this key"""


class DashboardSettings(WebSettings, PipelineSettings):
    pass


class ResetSettings(PipelineSettings):
    flags_only = ("key",)

    key: str | None = None
    """forget only the model of this key, and keep the offsets"""
    yes: bool = False
    """do not ask for confirmation"""


class BrokerSettings(Settings):
    port: int = Field(9092, ge=1, le=65000)
    """the first node's port; further nodes take the next ones"""
    nodes: int = Field(1, ge=1, le=9)
    """how many nodes"""


class DemoSettings(WebSettings):
    data: Literal["stocks", "sensors"] = "stocks"
    """stocks (real, the default) or sensors (a simulated fleet, of which some drift)"""
    no_dashboard: bool = False
    """run at full speed, print the fit and exit"""
    kafka: bool = False
    """send the data through a local broker (needs Java and Maven)"""
