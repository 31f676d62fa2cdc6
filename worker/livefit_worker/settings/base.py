"""What all settings have in common."""

from typing import Annotated, ClassVar

from pydantic import BaseModel, ConfigDict, Field, SecretStr

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$", max_length=230)]
Secret = Annotated[SecretStr | None, Field(json_schema_extra={"flag": False})]
"""It has no flag, since other users of a machine can read a command line."""


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True, defer_build=True
    )
    flags_only: ClassVar[tuple[str, ...]] = ()
    """Options that the config file and the environment do not set for this command."""
