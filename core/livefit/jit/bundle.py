"""Arguments that numba has unpacked once. Doing that at every call takes longer than a row does."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from livefit.jit import Bytes, lean_kernel

_ROOM_BYTES = 4_096


class Bundle:
    """Keeps a kernel's arguments in the form in which it takes them."""

    def __init__(self, *arguments: Any) -> None:
        self._kept_alive, self._type = arguments, numba.typeof(arguments)
        self._memory = np.empty(_ROOM_BYTES, np.uint8)
        _pack(self._memory, arguments)

    def bind(self, kernel: Any) -> Callable[[bool], bool]:
        """For a lean kernel of (memory, kind, flag), which calls `unpack(memory, kind)`."""
        signature = numba.typeof(self._memory), types.TypeRef(self._type), types.boolean
        return partial(kernel.compile(signature), self._memory, self)  # which keeps the arrays


def _place(context: Any, builder: Any, array: Any, memory: Any, kind: Any) -> Any:
    llvm_type = context.get_value_type(kind)
    assert context.get_abi_sizeof(llvm_type) <= _ROOM_BYTES
    return builder.bitcast(
        context.make_array(array)(context, builder, memory).data, llvm_type.as_pointer()
    )


def _write(typing: Any, array: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[1], _place(context, builder, array, values[0], kind))
        return context.get_dummy_value()

    return types.none(array, kind), emit


def _read(typing: Any, array: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_place(context, builder, array, values[0], kind.instance_type))

    return kind.instance_type(array, kind), emit


_store: Any = intrinsic(_write)
unpack: Any = intrinsic(_read)


@lean_kernel
def _pack(memory: Bytes, arguments: Any) -> None:
    _store(memory, arguments)
