"""Settings from flags, then `LIVEFIT_*` variables, then the config file."""

import argparse
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from livefit.errors import LivefitError, no_such_field
from livefit.options import explain
from livefit_worker.settings.base import Settings


class _Once(argparse.Action):
    """argparse would keep the last value, and `--topic a --topic b` would read only b."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        found: argparse.Namespace,
        value: Any,
        flag: str | None = None,
    ) -> None:
        if getattr(found, self.dest, value) != value:
            parser.error(f"{self.option_strings[0]} takes one value, and was given two")
        setattr(found, self.dest, value)


def add_options(
    parser: argparse.ArgumentParser, kind: type[Settings], positionals: tuple[str, ...]
) -> None:
    parser.argument_default = argparse.SUPPRESS
    fields = {field.alias or name: field for name, field in kind.model_fields.items()}
    for name in positionals:
        parser.add_argument(
            name, nargs="?", metavar=name.upper(), help=fields.pop(name).description
        )
    for name, field in fields.items():
        text = (field.description or "").replace("%", "%%")
        if field.json_schema_extra == {"flag": False}:
            continue
        if field.annotation is bool:
            parser.add_argument(_flag(name), action="store_true", help=text)
        elif field.default == {}:
            parser.add_argument(_flag(name), action="append", metavar="RULE", help=text)
        else:
            shown = not field.is_required() and field.default not in (None, [])
            text += f" (default: {field.default})" * shown
            parser.add_argument(_flag(name), action=_Once, help=text)
    parser.add_argument(
        "--config", action=_Once, metavar="FILE", help="read options from this TOML file"
    )


def read_settings(
    kind: type[Settings], flags: dict[str, Any], known: Iterable[type[Settings]]
) -> Settings:
    """One config file serves every command, so it may hold any option of the `known` ones."""
    options = {field.alias or name for k in known for name, field in k.model_fields.items()}
    path = flags.pop("config", os.environ.get("LIVEFIT_CONFIG"))
    shared = _read_config(Path(path), options) if path else {}
    for name in options:
        if value := os.environ.get(f"LIVEFIT_{name.upper()}"):
            shared[name] = value
    for name in kind.flags_only:
        shared.pop(name, None)
    try:
        return kind.model_validate(shared | flags)
    except ValidationError as error:
        raise LivefitError(explain(error, _spell)) from None


def _read_config(path: Path, options: set[str]) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise LivefitError(f"{path}: {error}") from None
    config = {name.replace("-", "_"): value for name, value in table.items()}
    for name in config.keys() - options:
        raise LivefitError(f"{path}: {no_such_field(name, sorted(options))}")
    return config


def _spell(name: str) -> str:
    return name.upper() if name in ("data", "file", "formula") else _flag(name)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
