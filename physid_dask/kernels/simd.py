"""Vector registers for kernels: pieces of LLVM IR, and a numba type for one register of float32.

numba vectorises a loop over an array, but cannot be made to keep a tile of sums in registers.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from physid_dask.kernels.target import INSTRUCTIONS, VECTOR_BYTES

BYTE, SHORT, INT, LONG = (ir.IntType(bits) for bits in (8, 16, 32, 64))
FLOAT_LANES = VECTOR_BYTES // 4
FLOATS = ir.VectorType(ir.FloatType(), FLOAT_LANES)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to one of LLVM's functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def repeated(builder: Any, value: Any, lanes: int) -> Any:
    """Emit a vector with the value in every lane."""
    lone = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, INT(0))
    return builder.shuffle_vector(lone, lone, ir.VectorType(INT, lanes)(None))


def pinned(builder: Any, value: Any) -> Any:
    """Keep LLVM from regrouping unrolled sums, which makes it run out of registers."""
    if INSTRUCTIONS == "generic":
        return value
    register = "w" if INSTRUCTIONS == "neon" else "v"
    return builder.asm(ir.FunctionType(value.type, [value.type]), "", f"={register},0", [value], True)


def registers(*shape: int) -> np.ndarray:
    """Zeros with a last axis of FLOAT_LANES added, placed so that no register straddles two cache lines."""
    size = int(np.prod(shape)) * VECTOR_BYTES
    buffer = np.zeros(size + VECTOR_BYTES, np.uint8)
    return buffer[-buffer.ctypes.data % VECTOR_BYTES :][:size].view(np.float32).reshape(*shape, FLOAT_LANES)


class _Floats(types.Type):
    pass


Floats = _Floats("Floats")
register_model(_Floats)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def _place(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    """The address, in an array of `kind`, of the index that follows it among the arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [arguments[1]])


@intrinsic
def _load(_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_place(context, builder, signature, arguments, FLOATS), align=4)

    return Floats(array, types.int64), generate


@intrinsic
def _load_one(_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_place(context, builder, signature, arguments, FLOATS.element))
        return repeated(builder, value, FLOAT_LANES)

    return Floats(array, types.int64), generate


@intrinsic
def _store(_context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _place(context, builder, signature, arguments, FLOATS), align=4)

    return types.void(array, types.int64, Floats), generate


@intrinsic
def _prefetch(_context: Any, address: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        line = builder.inttoptr(arguments[0], BYTE.as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), line, INT(0), INT(2), INT(1))

    return types.void(types.int64), generate


def _operation(emit: Callable[..., Any], *operands: Any) -> Any:
    @intrinsic
    def operation(_context: Any, *_given: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return emit(builder, *cgutils.unpack_tuple(builder, arguments[0]))

        return Floats(types.StarArgTuple.from_types(operands)), generate

    return operation


def _function(name: str) -> Callable[..., Any]:
    return lambda builder, *values: call(builder, f"llvm.{name}.v{FLOAT_LANES}f32", FLOATS, *values)


def _where_less(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


load: Any = _load
"""The register at a flat index, counted in registers, of a contiguous float32 array."""
load_one: Any = _load_one
"""The value at a flat index of such an array, in every lane."""
store: Any = _store
prefetch: Any = _prefetch
"""Bring the line at an address, which need not be valid, into the second cache."""
every_lane = _operation(lambda builder, value: repeated(builder, value, FLOAT_LANES), types.float32)
multiply_add = _operation(_function("fmuladd"), *[Floats] * 3)
root = _operation(_function("sqrt"), Floats)
where_less = _operation(_where_less, *[Floats] * 4)
larger = _operation(lambda builder, one, other: _where_less(builder, one, other, other, one), Floats, Floats)


def _define(symbol: Callable[..., Any], emit: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda _: lambda left, right: Floats if left == right == Floats else None)
    lower_builtin(symbol, Floats, Floats)(lambda _context, builder, _signature, pair: emit(builder, *pair))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
