"""What all settings have in common."""

from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$", max_length=230)]


def _without_line_end(given: Any) -> Any:
    """A secret that was kept in a file, as Kubernetes' often are, ends in that file's newline."""
    return given.rstrip("\r\n") if isinstance(given, str) else given


Password = Annotated[SecretStr, BeforeValidator(_without_line_end)]
Secret = Annotated[Password | None, Field(json_schema_extra={"flag": False})]
"""It has no flag, since other users of a machine can read a command line."""


class Settings(BaseModel):
    """Options that are checked once, and whose docstrings are their help."""

    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True, defer_build=True
    )
    flags_only: ClassVar[tuple[str, ...]] = ()
    """Options that the config file and the environment do not set for this command."""
