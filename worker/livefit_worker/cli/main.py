"""Parsing the command line, and turning errors into exit codes."""

import argparse
import contextlib
import gc
import importlib
import io
import os
import sys
from collections.abc import Callable
from importlib import metadata
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

from livefit.errors import LivefitError
from livefit_worker.cli.arguments import add_options, read_settings
from livefit_worker.cli.logs import report_fatal, set_up_logging
from livefit_worker.settings import commands as settings
from livefit_worker.settings.base import Settings


class Command(NamedTuple):
    """A subcommand. Its code is `main` in the module of its name, imported only when it runs."""

    summary: str
    settings: type[Settings]
    positionals: tuple[str, ...] = ()
    is_service: bool = False


COMMANDS = {
    "demo": Command("watch a model learn real data", settings.DemoSettings, ("data",)),
    "replay": Command("fit a file, row by row", settings.ReplaySettings, ("file", "formula")),
    "run": Command(
        "fit a Kafka topic and publish predictions", settings.RunSettings, ("formula",), True
    ),
    "show": Command("refit a pipeline from its committed sums", settings.ShowSettings),
    "dashboard": Command("watch a pipeline in a browser", settings.DashboardSettings, (), True),
    "send": Command(
        "produce a data file or a recording to a topic", settings.SendSettings, ("file",)
    ),
    "record": Command("save a range of a topic, byte for byte", settings.RecordSettings),
    "reset": Command("forget a stopped pipeline's models and offsets", settings.ResetSettings),
    "broker": Command("start a throwaway Apache Kafka on loopback", settings.BrokerSettings),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise LivefitError(f"{message}: see `{self.prog} --help`")


def _parse(arguments: list[str]) -> tuple[str, dict[str, Any]]:
    parser = _Parser(prog="livefit", description="Exact linear regression on a stream.")
    parser.add_argument("--version", action="version", version=metadata.version("livefit"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, kind, positionals, _) in COMMANDS.items():
        add_options(commands.add_parser(name, help=summary, description=summary), kind, positionals)
    name = parser.parse_args(arguments[:1]).command
    # Parsed apart, so that options may stand between FILE and FORMULA.
    return name, vars(commands.choices[name].parse_intermixed_args(arguments[1:]))


def load_command(command: str) -> ModuleType:
    """Import a command's module, sparing the collector the libraries' many lasting objects."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
    # Arrow's allocator would reserve 1 GiB at once, which `ulimit` counts though it is not used.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")
    gc.disable()
    try:
        return importlib.import_module(f"livefit_worker.cli.{command}")
    finally:
        gc.freeze()
        gc.enable()


def main(arguments: list[str] | None = None) -> int:
    given = sys.argv[1:] if arguments is None else arguments
    is_service = any(COMMANDS[name].is_service for name in given[:1] if name in COMMANDS)

    def run() -> None:
        name, flags = _parse(given)
        known = [command.settings for command in COMMANDS.values()]
        chosen = read_settings(COMMANDS[name].settings, flags, known)
        set_up_logging(is_service)
        load_command(name).main(chosen)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    return reporting_errors(run, is_service)


def script() -> NoReturn:
    """Every output is closed by now, and unloading the libraries would take a tenth of a second."""
    status = main()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(status)


def reporting_errors(work: Callable[[], None], structured: bool) -> int:
    """The exit status."""
    try:
        work()
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (LivefitError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        message = f"{named}: {os.strerror(error.args[0])}" if named else str(error)
        report_fatal(message, structured)
        return 2
    return 0
