"""Vectors of 16 float32 numbers, which a kernel keeps in the processor's registers.

Numba does not vectorise loops as short as a row of a small model, so the passes use these.
LLVM splits a vector on a processor whose registers are narrower. These functions work only in
compiled code, and check no bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16

_INDEX = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_vector = _VectorType("float32x16")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    row = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(row.data, [arguments[1]]), _VECTOR.as_pointer())


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, LANES)(lanes))


def _load(typing: Any, row: Any, first: Any) -> Any:
    """`load(row, first)` is `row[first : first + 16]`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _vector(row, types.intp), build


def _store(typing: Any, row: Any, first: Any, vector: Any) -> Any:
    """`store(row, first, vector)` does `row[first : first + 16] = vector`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(row, types.intp, _vector), build


def _repeat(typing: Any, number: Any) -> Any:
    """`repeat(number)` has the number in every lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[0], _INDEX(0))
        return _shuffle(builder, first, [0] * LANES)

    return _vector(types.float32), build


def _add(typing: Any, x: Any, y: Any) -> Any:
    """`add(x, y)` is x + y."""
    return _vector(x, y), lambda context, builder, signature, arguments: builder.fadd(*arguments)


def _multiply(typing: Any, x: Any, y: Any) -> Any:
    """`multiply(x, y)` is x · y, lane by lane."""
    return _vector(x, y), lambda context, builder, signature, arguments: builder.fmul(*arguments)


def _multiply_add(typing: Any, x: Any, y: Any, z: Any) -> Any:
    """`multiply_add(x, y, z)` is x · y + z."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v16f32")
        return builder.call(function, arguments)

    return _vector(x, y, z), build


def _total(typing: Any, vector: Any) -> Any:
    """`total(vector)` is the sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for distance in (8, 4, 2, 1):
            partners = [lane ^ distance for lane in range(LANES)]
            sums = builder.fadd(sums, _shuffle(builder, sums, partners))
        return builder.extract_element(sums, _INDEX(0))

    return types.float32(vector), build


load = intrinsic(_load)
store = intrinsic(_store)
repeat = intrinsic(_repeat)
add = intrinsic(_add)
multiply = intrinsic(_multiply)
multiply_add = intrinsic(_multiply_add)
total = intrinsic(_total)
