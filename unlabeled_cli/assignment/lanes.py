"""A SIMD value of 16 doubles for compiled loops.

The solvers' inner loops find minima and where they lie, which LLVM does not vectorise unaided.
LLVM splits a `Lanes` value into the registers that the processor has, so nothing here is specific
to one instruction set. Values support `+`, `-` and `*`, and `<` and `<=` give an integer with
one bit a lane. Offsets count elements of a C-contiguous float64 array, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_jitable, register_model

WIDTH = 16

Lanes = Any
"""The annotation for such a value, which exists only in compiled code."""

# Numba's stubs lack these options, and that an intrinsic is called without its first argument.
_njit: Any = numba.njit
intrinsic: Any = numba.extending.intrinsic

# For functions that only compiled code calls. They allocate nothing, so they need no reference
# counts, and without wrappers for Python they compile in half the time.
helper = _njit(_nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _LanesType) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = _LanesType()


def _instruction(signature: Any, emit: Callable[..., Any]) -> Any:
    """What an intrinsic returns, for `emit(builder, *arguments)`."""
    return signature, lambda context, builder, _, arguments: emit(builder, *arguments)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return (_LANES(array, types.intp), emit) if _is_flat(array) else None


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return (types.void(array, types.intp, _LANES), emit) if _is_flat(array) else None


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """`number` in every lane."""

    def emit(builder: Any, number: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return _instruction(_LANES(types.float64), emit)


@intrinsic
def lane(_: Any, value: Any, index: Any) -> Any:
    """The number in one lane."""
    return _instruction(types.float64(_LANES, types.intp), ir.IRBuilder.extract_element)


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes whose bit is set, and `other` in the rest."""

    def emit(builder: Any, mask: Any, chosen: Any, other: Any) -> Any:
        bits = builder.trunc(mask, ir.IntType(WIDTH))
        flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), WIDTH))
        return builder.select(flags, chosen, other)

    return _instruction(_LANES(types.intp, _LANES, _LANES), emit)


def _reduction(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [_VECTOR])
        reduce = get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.{name}.v16f64")
        return builder.call(reduce, [value], fastmath=("nnan", "nsz"))

    return emit


@intrinsic
def least(_: Any, value: Any) -> Any:
    """The smallest number in any lane. None may be NaN."""
    return _instruction(types.float64(_LANES), _reduction("fmin"))


@intrinsic
def greatest(_: Any, value: Any) -> Any:
    return _instruction(types.float64(_LANES), _reduction("fmax"))


@intrinsic
def first_lane(_: Any, mask: Any) -> Any:
    """The index of the lowest set bit."""
    return _instruction(
        types.intp(types.intp), lambda builder, mask: builder.cttz(mask, ir.IntType(1)(1))
    )


@intrinsic
def count_lanes(_: Any, mask: Any) -> Any:
    """The number of set bits."""
    return _instruction(types.intp(types.intp), ir.IRBuilder.ctpop)


def _define(symbol: Any, result: Any, emit: Callable[..., Any]) -> None:
    """Give a binary operator its meaning for lanes."""

    @infer_global(symbol)
    class _Typing(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            return result(*arguments) if arguments == (_LANES, _LANES) else None

    lower_builtin(symbol, _LanesType, _LanesType)(_instruction(None, emit)[1])


def _mask(comparison: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(comparison, left, right), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(8 * np.intp().itemsize))

    return emit


def _choice(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


# `contract` lets a product and a sum become one fused instruction.
_define(operator.add, _LANES, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.mul, _LANES, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(operator.sub, _LANES, ir.IRBuilder.fsub)
_define(operator.lt, types.intp, _mask("<"))
_define(operator.le, types.intp, _mask("<="))


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    return _instruction(_LANES(_LANES, _LANES), _choice("<"))


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    return _instruction(_LANES(_LANES, _LANES), _choice(">"))


@helper
def total(value: Lanes) -> float:
    """The sum of the lanes."""
    a = b = c = d = 0.0
    for index in range(0, WIDTH, 4):
        a, b = a + lane(value, index), b + lane(value, index + 1)
        c, d = c + lane(value, index + 2), d + lane(value, index + 3)
    return (a + b) + (c + d)


@register_jitable
def padded(count: Any) -> int:
    """`count` rounded up to whole vectors."""
    return (count + WIDTH - 1) // WIDTH * WIDTH


@register_jitable
def to_cache_line(array: np.ndarray) -> np.intp:
    """How many numbers to skip, under 8, so that no load from `array` straddles two lines."""
    return -np.intp(array.ctypes.data) % 64 // 8
