"""What is fitted, and how late labels find their rows."""

from dataclasses import replace
from typing import Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from livefit.duration import Duration, DurationOption, require_time
from livefit.errors import LivefitError
from livefit.formula.parser import parse
from livefit.options import EVERY_FIELD, Options
from livefit_worker.settings.base import Settings
from livefit_worker.settings.fields import MESSAGE_KEY, MESSAGE_TIME, Fields, KeyFormat


class ModelSettings(Settings, Options):
    """The library's options, with the fields that name each row's model and the row itself."""

    model_config = ConfigDict(extra="ignore")

    key: str | None = None
    """fit one model for each value of this field; @key is the Kafka message key"""
    key_format: KeyFormat = "auto"
    """how @key is written, where its bytes leave a doubt: text, or Java's long or int"""
    id: str | None = None
    """copy this field into each prediction; late labels name their rows by it"""

    @model_validator(mode="after")
    def _pools_keys(self) -> Self:
        if self.pool and self.key is None:
            raise LivefitError(
                "--pool shares what is learnt between keys: name their field with --key"
            )
        return self

    @property
    def name_fields(self) -> list[str]:
        return [field for field in (self.key, self.id) if field is not None]

    @property
    def fields(self) -> Fields:
        formula, times = parse(self.formula), self.time_fields
        return Fields(
            list(dict.fromkeys(self.input_fields + self.name_fields)),
            texts={*(formula.text_fields - times), *self.name_fields},
            times=times,
            marked=[field for field in self.input_fields if self.marks(field)],
            key_format=self.key_format,
        )

    @property
    def label_fields(self) -> Fields:
        """Those of a late label."""
        names = [*parse(self.formula).label_fields, *filter(None, [self.id])]
        return replace(self.fields, names=list(dict.fromkeys(names)), times=())

    @property
    def reserved_fields(self) -> list[str | None]:
        return [*super().reserved_fields, *self.name_fields]

    def model_only(self, on_kafka: bool = False) -> ModelSettings:
        given = self.model_dump(include=set(ModelSettings.model_fields))
        if on_kafka and self.needs_time and not self.time:
            given["time"] = MESSAGE_TIME
        own = {EVERY_FIELD, *parse(self.formula).time_fields, self.time}
        given["time_unit"] = {name: unit for name, unit in self.time_unit.items() if name in own}
        return ModelSettings.of(**given)

    def require_one_order(self, partitions: int) -> None:
        if (cause := self.order_dependence) and partitions > 1 and self.key != MESSAGE_KEY:
            raise LivefitError(
                f"{cause} needs each model's rows in one order, and the topic has {partitions} "
                f"partitions: use --key {MESSAGE_KEY}, one partition"
                + (", or a span of time such as 2h" if "rows" in cause else "")
                + (", or --compare" if "learner" in cause else "")
            )


class JoinSettings(Settings):
    """The limits on what waits for a late label."""

    label_wait: DurationOption = Duration.parse("7d")
    """how long a row waits for its label, and a label for its row"""
    max_pending: int = Field(1_000_000, ge=1)
    """how many rows, and how many labels, may wait in each partition"""

    _a_time = field_validator("label_wait")(require_time)
