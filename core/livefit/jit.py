"""Compiling kernels with numba, and the array types that they exchange."""

import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from numba.core import config
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Array = TypeVar("Array", bound=np.ndarray)
Function = TypeVar("Function", bound=Callable[..., Any])

unsigned = cast(Callable[[int], int], np.uint64)
"""Marks an index as not negative, which spares a hot loop the test for counting from the end."""


def grown(array: Array, length: int) -> Array:
    """The array, or a copy with at least `length` rows, of which the new are zero."""
    if length <= len(array):
        return array
    # The system hands out zeroed pages only when they are touched, so spare room costs nothing.
    larger = np.zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return cast(Array, larger)


def kernel(function: Function) -> Function:
    """Compile on first call and cache on disk. A kernel releases the GIL and checks no bounds."""
    return _compile(function, _nrt=True)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so counts no references to the arrays it slices."""
    return _compile(function, _nrt=False)


def inner_kernel(function: Function) -> Function:
    """A lean kernel that only others call, and that becomes part of them."""
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def pinned(compiled: Function) -> Function:
    """Call a kernel without looking up its arguments' types, which takes 4 µs for many arrays.

    Every call must pass just the types of the first, down to each array's layout.
    """
    entry: Any = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or cast(Any, compiled).compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return cast(Function, call)


def _compile(function: Function, **options: Any) -> Function:
    # Never `fastmath`: it reorders sums, which undoes double-double arithmetic.
    options |= {"cache": True, "nogil": True, "error_model": "numpy"}
    settings = vars(config)
    root = settings["CACHE_DIR"]
    settings["CACHE_DIR"] = _cache_folder(root, function.__module__.partition(".")[0])
    try:
        return cast(Function, numba.njit(**options)(function))
    finally:
        settings["CACHE_DIR"] = root


@functools.cache
def _cache_folder(root: str, package: str) -> str:
    """A folder for this version of a package's kernels.

    numba notices a change to a kernel's own file, but not to the kernels that it calls.
    """
    folders = {Path(sys.modules[name].__path__[0]) for name in ("livefit", package)}
    sources = map(Path.read_bytes, sorted(p for folder in folders for p in folder.rglob("*.py")))
    digest = hashlib.sha256(b"".join(source for source in sources if b"kernel\n" in source))
    return str(Path(root or platformdirs.user_cache_dir("livefit"), digest.hexdigest()[:16]))
