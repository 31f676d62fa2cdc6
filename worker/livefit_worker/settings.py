"""Every option, declared once. Flags, `LIVEFIT_*` variables and the config file all fill these."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from livefit.errors import LivefitError
from livefit.options import Options
from livefit.terms.parser import parse

MESSAGE_KEY, MESSAGE_TIME = "@key", "@time"

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$", max_length=230)]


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


class ReplaySettings(ReportSettings, ModelSettings):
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


class RunSettings(PipelineSettings, _InputSettings, ModelSettings):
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


class DemoSettings(Settings):
    kafka: bool = False
    """send the data through a local broker (needs Java and Maven)"""
