"""Compiling kernels with numba, and the array types that they exchange."""

import math
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

from livefit.jit.cache import keep_on_disk

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]

unsigned = cast(Callable[[int], int], np.uint64)
"""Marks an index as not negative, which spares a hot loop the test for counting from the end."""


def capacity(length: int, most: float = math.inf) -> int:
    """Room for `length` rows. Near the `most` there may be, a later copy would not fit."""
    return max(length, int(most)) if 2 * length > most else length


def grown[Array: np.ndarray](array: Array, length: int, most: float = math.inf) -> Array:
    """The array, or a copy with at least `length` rows, of which the new are zero."""
    if length <= len(array):
        return array
    # The system hands out zeroed pages only when they are touched, so spare room costs nothing.
    size = capacity(max(length, int(min(2 * len(array), most))), most)
    larger = np.zeros((size, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return cast(Array, larger)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first call and cache on disk. A kernel releases the GIL and checks no bounds."""
    return _compile(function, _nrt=True)


def lean_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that allocates nothing, and so counts no references to the arrays it slices."""
    return _compile(function, _nrt=False)


def brief_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A lean kernel that keeps the GIL, so that no other thread can free what it is using."""
    return _compile(function, _nrt=False, nogil=False)


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A lean kernel that only others call, and that becomes part of them."""
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def _compile[Function: Callable[..., Any]](
    function: Function, nogil: bool = True, **options: Any
) -> Function:
    options["no_cfunc_wrapper"] = True
    # Never `fastmath`: it reorders sums, which undoes double-double arithmetic.
    compiled = numba.njit(nogil=nogil, error_model="numpy", **options)(function)
    if not options.get("forceinline"):
        keep_on_disk(compiled)
    return cast(Function, compiled)


@inner_kernel
def clip(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)
