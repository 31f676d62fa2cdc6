"""Writing files so that a run which fails destroys nothing and leaves nothing behind."""

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import polars as pl

from livefit.errors import LivefitError

STDIN = Path("-")


class OutputFile:
    """A file that replaces an earlier one only once it is whole.

    Where there is no earlier file it is written in place, so that it can be watched as it grows.
    A device or a pipe is only written to.
    """

    def __init__(self, path: Path, is_precious: bool = False) -> None:
        """A precious file never shows in part, even if the machine loses power."""
        self.path, self._is_precious = path, is_precious
        self._is_device = path.exists() and (not path.is_file() or _is_open_as(path, 1, 2))
        self._target = self._draft = path if self._is_device else path.resolve()
        self.replaces = path.exists() and not self._is_device
        if self.replaces or (is_precious and not self._is_device):
            self._draft = self._target.with_name(f".{self._target.name[:200]}.{os.getpid()}")
        with writing(path):
            self.file = self._draft.open("wb")
        if self.replaces:
            shutil.copymode(self._target, self._draft)

    def write(self, data: bytes) -> None:
        with writing(self.path):
            self.file.write(data)

    def close(self) -> None:
        with writing(self.path):
            if self._is_precious and not self._is_device:
                self.file.flush()
                os.fsync(self.file.fileno())
            self.file.close()

    def keep(self) -> None:
        """Put the closed file in its place."""
        if self._draft != self._target:
            self._draft.replace(self._target)

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self.file.close()
        if not self._is_device:
            self._draft.unlink(missing_ok=True)


class Outputs:
    """The files of one run. None is put in its place until all have been written."""

    def __init__(self, is_repeatable: bool) -> None:
        """A run on a pipe cannot be repeated, so what it wrote is kept when it is interrupted."""
        self._is_repeatable, self._files = is_repeatable, list[OutputFile]()
        self.survivor: OutputFile | None = None
        """A file that explains a failure, and is kept after it unless that costs an earlier one."""

    def open(self, path: Path, is_precious: bool = False) -> OutputFile:
        self._files.append(file := OutputFile(path, is_precious))
        return file

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        kept = [file for file in self._files if self._is_kept(file, kind)]
        try:
            for file in kept:
                file.close()
            for file in kept:
                file.keep()
                self._files.remove(file)
        finally:
            for file in self._files:
                file.discard()

    def _is_kept(self, file: OutputFile, failure: type[BaseException] | None) -> bool:
        if failure is KeyboardInterrupt:
            return not (file.replaces and self._is_repeatable)
        return failure is None or (file is self.survivor and not file.replaces)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the file in any error, which the system does not do once it is open."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (OSError, pl.exceptions.ComputeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise LivefitError(f"{path} cannot be written: {cause}") from None


def refuse_to_overwrite(source: Path | None, *outputs: Path | None) -> None:
    """Refuse an output that is the source, or that is another of the outputs."""
    for a, b in itertools.combinations(filter(None, [source, *outputs]), 2):
        if a == STDIN and a is source:
            is_same = b.is_file() and _is_open_as(b, 0)
        else:
            is_same = a.resolve() == b.resolve() or (a.exists() and b.exists() and a.samefile(b))
        if is_same:
            name = "standard input" if a == STDIN else a
            raise LivefitError(f"{b} would overwrite {name}: choose another name")


def _is_open_as(path: Path, *descriptors: int) -> bool:
    """Whether the file is one of the standard streams, as /dev/stdout is."""
    return any(os.path.samestat(os.fstat(number), path.stat()) for number in descriptors)
