"""Where compiled kernels are kept. This holds all use of numba's private parts."""

import contextlib
import functools
import hashlib
import logging
import os
import sys
from pathlib import Path
from typing import Any

import platformdirs
from numba.core import caching, config
from numba.core.runtime.nrt import rtsys

log = logging.getLogger(__name__)


def keep_on_disk(dispatcher: Any) -> None:
    dispatcher._cache = _Cache(dispatcher.py_func)


class _Locator(caching.UserProvidedCacheLocator):
    """numba's own refuse a folder that is read-only."""

    def __init__(self, function: Any) -> None:
        self._py_file, self._lineno = function.__code__.co_filename, 0
        self._cache_path = _folder(function.__module__.partition(".")[0])

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> _Locator:
        return cls(py_func)

    def get_source_stamp(self) -> None:
        return None


class _Results(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]  # noqa: RUF012


class _Cache(caching.FunctionCache):
    _impl_class = _Results

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import all of its compiler, which takes longer than all else at start.
        rtsys.initialize(target_context)
        if (found := self._load_overload(sig, target_context)) is None:
            _announce()
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


@functools.cache
def _announce() -> None:
    log.info("compiling kernels, which only a first run has to do")


@functools.cache
def _folder(package: str) -> str:
    """The folder for the kernels of exactly this source code.

    A kernel compiles in the functions and constants that it imports, and those may be computed in
    any other module. So every file counts, where numba itself would look only at the kernel's own.
    """
    folders = {Path(sys.modules[name].__path__[0]) for name in ("livefit", package)}
    sources = map(Path.read_bytes, sorted(p for folder in folders for p in folder.rglob("*.py")))
    digest = hashlib.sha256(b"\0".join(sources))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("livefit")
    return str(Path(root, digest.hexdigest()[:16] + "-checked" * bool(vars(config)["BOUNDSCHECK"])))
