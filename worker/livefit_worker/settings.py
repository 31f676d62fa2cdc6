"""Every option, declared once. Flags, `LIVEFIT_*` variables and the config file all fill these."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from livefit.formula import parse

MESSAGE_KEY = "@key"

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$", max_length=230)]


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True, defer_build=True
    )
    flags_only: ClassVar[tuple[str, ...]] = ()
    """Options that the config file and the environment do not set for this command."""


class ModelSettings(Settings):
    """What is fitted. A pipeline keeps these for life."""

    formula: str
    """such as "price ~ size + bedrooms\""""
    key: str | None = None
    """fit one model for each value of this field; @key is the Kafka message key"""
    id: str | None = None
    """copy this field into each prediction"""

    @field_validator("formula")
    @classmethod
    def _standard_spelling(cls, formula: str) -> str:
        return str(parse(formula))

    @property
    def labels(self) -> list[str]:
        """The fields that are read as text."""
        return [field for field in (self.key, self.id) if field is not None]

    @property
    def fields(self) -> list[str]:
        """Every field that is read."""
        return list(dict.fromkeys(parse(self.formula).fields + self.labels))

    def model_only(self) -> "ModelSettings":
        return ModelSettings(**self.model_dump(include=set(ModelSettings.model_fields)))

    def resolved(self, fields: list[str]) -> Self:
        """With `.` spelt out as those of `fields` that have no other role."""
        formula = parse(self.formula).resolve(f for f in fields if f not in self.labels)
        return self.model_copy(update={"formula": str(formula)})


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


class PipelineSettings(Settings):
    brokers: str
    """Kafka's address, as host:port[,host:port]"""
    name: TopicName
    """the pipeline's name, which prefixes its topics (default: the input topic)"""

    @model_validator(mode="before")
    @classmethod
    def _name_after_topic(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"name": given["topic"]} | given if "topic" in given else given


class RunSettings(PipelineSettings, ModelSettings):
    topic: TopicName
    """the input topic"""
    start: Literal["earliest", "latest"] | datetime = Field("earliest", alias="from")
    """where a new pipeline starts: earliest, latest, or a time such as 2027-01-31T09:00Z"""
    until_end: bool = False
    """stop after the records that the topic holds now"""
    accept_gap: bool = False
    """carry on when Kafka has deleted records that were never read"""
    failover_s: float = Field(10, ge=1, le=240)
    """seconds before a silent worker loses its partitions and its open transaction"""


class ShowSettings(ReportSettings, PipelineSettings):
    flags_only = ("key",)  # elsewhere it names a field

    key: str | None = None
    """show only the model of this key"""


class ResetSettings(PipelineSettings):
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
