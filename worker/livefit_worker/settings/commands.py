"""The options of each command."""

import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator

from livefit.errors import LivefitError
from livefit.options import FitRequest, Inference, TimeUnitRules
from livefit_worker.settings.base import Settings, TopicName
from livefit_worker.settings.cluster import ClusterSettings, RegistrySettings
from livefit_worker.settings.files import FileSettings
from livefit_worker.settings.model import JoinSettings, ModelSettings
from livefit_worker.settings.web import MayHaveDashboard, WebSettings


def _not_an_odd_number(given: Any) -> Any:
    """pydantic would take a number that is no offset for a Unix time."""
    if re.fullmatch(r"[-+\d.e]+", text := str(given)) and not re.fullmatch(
        r"\d+|\d+-\d+-\d+", text
    ):
        raise ValueError("should be a whole offset, or a time such as 2027-01-31T09:00Z")
    return given


Position = Annotated[
    Literal["earliest", "latest"] | NonNegativeInt | datetime,
    Field(union_mode="left_to_right"),
    BeforeValidator(_not_an_odd_number),
]


class ReportSettings(Settings):
    """How models are printed."""

    as_json: bool = Field(False, alias="json")
    """print the model documents as JSON"""
    sums: bool = False
    """print the running sums too"""
    covariance: bool = False
    """print the coefficients' covariance matrix too"""

    @property
    def request(self) -> FitRequest:
        return FitRequest(self.sums, self.covariance)


class ReplaySettings(
    MayHaveDashboard, RegistrySettings, ReportSettings, JoinSettings, FileSettings, ModelSettings
):
    """The options of `livefit replay`."""

    out: Path | None = None
    """write predictions to this .csv, .jsonl or .parquet file"""
    rejects: Path | None = None
    """keep rejected rows in this file, as JSON Lines"""
    load: Path | None = None
    """start from the models in this file"""
    save: Path | None = None
    """save the models to this file"""
    order: Literal["file", "time"] | None = None
    """take the rows as the file has them, or sorted by --time (default: as the file has them,
    unless it runs newest first)"""
    labels: Path | None = None
    """learn each row when its label comes in this file; needs --id"""
    label_time: str | None = None
    """the field that says when a label became known, in --labels or else in FILE; needs --time"""

    @property
    def time_fields(self) -> set[str]:
        return super().time_fields | {*filter(None, [self.label_time])}

    @model_validator(mode="after")
    def _labels_can_be_placed(self) -> Self:
        if self.labels and not self.id:
            raise LivefitError("--labels needs --id: name the field that both files have")
        if self.label_time and not self.time:
            raise LivefitError("--label-time needs the rows' times: add --time")
        if self.order == "time" and not self.time:
            raise LivefitError("--order time needs the rows' times: add --time")
        return self


class PipelineSettings(ClusterSettings):
    """Which pipeline a command is about."""

    name: TopicName
    """the pipeline's name, which prefixes its topics (default: the input topic)"""

    @model_validator(mode="before")
    @classmethod
    def _name_after_topic(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"name": given["topic"]} | given if "topic" in given else given


class _InputSettings(Settings):
    topic: TopicName
    """the input topic"""


class RunSettings(
    MayHaveDashboard,
    RegistrySettings,
    PipelineSettings,
    JoinSettings,
    _InputSettings,
    ModelSettings,
):
    """The options of `livefit run`."""

    labels_topic: TopicName | None = None
    """learn each row when its label comes on this topic, keyed alike; needs --id"""
    workers: int = Field(1, ge=1, le=256)
    """how many worker processes to run on this machine"""
    start: Position = Field("earliest", alias="from")
    """where a new pipeline starts: earliest, latest, an offset, or a time as 2027-01-31T09:00Z"""
    load: Path | None = None
    """start a new pipeline from the models that `replay --save` wrote; needs --from"""
    until_end: bool = False
    """stop after the records that the topic holds now"""
    accept_gap: bool = False
    """carry on where a worker would stop for records that are lost, skipped or unusable"""
    failover_s: float = Field(10, ge=1, le=240)
    """seconds before a silent worker loses its partitions and its open transaction"""
    metrics_port: int | None = Field(None, ge=0, le=65535)
    """serve /metrics, /healthz and /readyz on this port; further --workers take the next ones"""

    @model_validator(mode="after")
    def _options_are_whole(self) -> Self:
        if self.load and "start" not in self.model_fields_set:
            raise LivefitError("--load needs --from: say where the saved models' data ended")
        if self.labels_topic and not self.id:
            raise LivefitError("--labels-topic needs --id: name the field that both topics have")
        if self.labels_topic and isinstance(self.start, int):
            raise LivefitError("two topics do not share an offset: give --from a time")
        if self.labels_topic == self.topic:
            raise LivefitError("--labels-topic must be another topic than --topic")
        return self


class RecordSettings(RegistrySettings, ClusterSettings, _InputSettings):
    """The options of `livefit record`."""

    flags_only = ("out", "from")

    out: Path
    """the recording to make"""
    start: Position = Field("earliest", alias="from")
    """earliest, latest, an offset, or a time such as 2027-01-31T09:00Z"""
    to: Position | None = None
    """stop before this offset or time (default: the present end; from latest, at Ctrl-C)"""
    count: int | None = Field(None, ge=1)
    """stop after this many records"""
    partition: int | None = Field(None, ge=0)
    """record only this partition"""


class SendSettings(ClusterSettings, _InputSettings, FileSettings):
    """The options of `livefit send`."""

    key: str | None = None
    """key each message by this field, partitioned as Java clients do"""
    time: str | None = None
    """the field that holds each row's time, for --speed"""
    time_unit: TimeUnitRules = Field({})
    """what that time counts, if it is a number, as for `replay`"""
    partitions: int | None = Field(None, ge=1, le=10_000)
    """for a topic that has to be made (default: as recorded, or 1)"""


class ShowSettings(ReportSettings, PipelineSettings):
    """The options of `livefit show`."""

    flags_only = ("key",)  # elsewhere it names a field

    key: str | None = None
    """show only the model of this key"""
    level: float | None = Field(None, ge=0.5, le=0.9999)
    """the coverage of confidence intervals (default: that of the pipeline's first run)"""
    inference: Inference | None = None
    """classical gives the textbook's standard errors (default: as in the pipeline's first run)"""

    @property
    def request(self) -> FitRequest:
        return FitRequest(self.sums, self.covariance, self.level, self.inference)


class DashboardSettings(WebSettings, PipelineSettings):
    """The options of `livefit dashboard`."""


class ResetSettings(PipelineSettings):
    """The options of `livefit reset`."""

    flags_only = ("key",)

    key: str | None = None
    """forget only the model of this key, and keep the offsets"""
    keep_offsets: bool = False
    """forget the models, but not how far the topic has been read"""
    yes: bool = False
    """do not ask for confirmation"""


class BrokerSettings(Settings):
    """The options of `livefit broker`."""

    port: int = Field(9092, ge=1, le=65000)
    """the first node's port; further nodes take the next ones"""
    nodes: int = Field(1, ge=1, le=9)
    """how many nodes"""


class DemoSettings(WebSettings):
    """The options of `livefit demo`."""

    data: Literal["stocks", "sensors"] = "stocks"
    """stocks (real, the default) or sensors (a simulated fleet, of which some drift)"""
    no_dashboard: bool = False
    """run at full speed, print the fit and exit"""
    csv: bool = False
    """only print the data, as CSV"""
    kafka: bool = False
    """send the data through a local broker (needs Java and Maven)"""
