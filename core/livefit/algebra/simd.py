"""Four float64s that kernels handle as one value, in the processor's vector unit.

The rows of a triangle are too short for the compiler's own vectoriser: its set-up for each row
costs more than the row. Negation, `+ - * /` and `fma` work on lanes as on floats.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from livefit.jit import inner_kernel

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    pass


_TYPE = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _instruction(result: Any, arguments: Any, emit: Callable[..., Any]) -> Any:
    return result(*arguments), lambda context, builder, _, values: emit(context, builder, *values)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _load(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, *place: Any) -> Any:
        return builder.load(_address(context, builder, array, *place), align=8)

    return _instruction(_TYPE, (array, types.intp), emit)


def _store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, target: Any, at: Any, lanes: Any) -> Any:
        builder.store(lanes, _address(context, builder, array, target, at), align=8)
        return context.get_dummy_value()

    return _instruction(types.none, (array, types.intp, _TYPE), emit)


def _repeat(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, number: Any) -> Any:
        lanes = ir.Constant(_VECTOR, None)
        for lane in range(LANES):
            lanes = builder.insert_element(lanes, number, ir.IntType(32)(lane))
        return lanes

    return _instruction(_TYPE, (types.float64,), emit)


def _fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, *values: Any) -> Any:
        name = f"llvm.fma.v{LANES}f64" if a == _TYPE else "llvm.fma.f64"
        kind = ir.FunctionType(values[0].type, [values[0].type] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return _instruction(a, (a, a, a), emit)


def _overload_binary(function: Any, emit: Callable[..., Any]) -> None:
    def typed(typing: Any, a: Any, b: Any) -> Any:
        return _instruction(a, (a, b), lambda context, builder, *values: emit(builder, *values))

    lanes: Any = intrinsic(typed)
    overload(function)(lambda a, b: (lambda a, b: lanes(a, b)) if a == b == _TYPE else None)


def _chooser(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _negate(typing: Any, a: Any) -> Any:
    return _instruction(a, (a,), lambda context, builder, value: builder.fneg(value))


def least(a: Any, b: Any) -> Any:
    """In each lane; that of `b` where `a` is NaN."""


def most(a: Any, b: Any) -> Any:
    """In each lane; that of `b` where `a` is NaN."""


def _prefetch(typing: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, target: Any, offset: Any) -> Any:
        data = context.make_array(array)(context, builder, target).data
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [offset])
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, number(1), number(3), number(1)])  # to write, soon, data
        return context.get_dummy_value()

    return _instruction(types.none, (array, types.intp), emit)


_prefetch_line: Any = intrinsic(_prefetch)


@inner_kernel
def prefetch(array: Any) -> None:
    """Ask for a contiguous array's memory, or the start of it, without waiting."""
    for at in range(0, min(array.size * array.itemsize, 2048), 64):
        _prefetch_line(array, at)


load: Any = intrinsic(_load)
"""`load(array, index)`: four numbers, counting `index` through the array's memory."""
store: Any = intrinsic(_store)
"""`store(array, index, lanes)`."""
repeat: Any = intrinsic(_repeat)
"""`repeat(number)`: the number in every lane."""
fma: Any = intrinsic(_fma)
"""`fma(a, b, c)`: a·b + c, rounded once."""

_minus: Any = intrinsic(_negate)
overload(operator.neg)(lambda a: (lambda a: _minus(a)) if a == _TYPE else None)
_overload_binary(operator.add, ir.IRBuilder.fadd)
_overload_binary(operator.sub, ir.IRBuilder.fsub)
_overload_binary(operator.mul, ir.IRBuilder.fmul)
_overload_binary(operator.truediv, ir.IRBuilder.fdiv)
_overload_binary(least, _chooser("<"))
_overload_binary(most, _chooser(">"))
