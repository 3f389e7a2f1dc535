"""Short vectors for kernels, which the compiler keeps in the processor's vector registers.

A vector holds 128 bytes: 32 `float32` or 16 `float64`. LLVM splits it into the registers that the
processor has. The operators `+ - * /` work on two vectors, or on a vector and a number. Loops
written with vectors run several times faster than those that the compiler vectorises by itself,
and they compile faster too.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from nexting.compiled import helper

Singles = NDArray[np.float32]

LANES = 32
"""The length of a vector of `float32`."""

DOUBLE_LANES = 16
"""The length of a vector of `float64`."""

TILE_ROWS = 4
"""The rows of a matrix product that `product_tile` computes."""


def padded(length: int, multiple: int = LANES) -> int:
    """The least multiple that is at least `length`."""
    return -(-length // multiple) * multiple


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = LANES if dtype == types.float32 else DOUBLE_LANES
        super().__init__(f"Vector({dtype})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(_Vector)(_VectorModel)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: int) -> Any:
    """The address of `array[index]`. With NUMBA_BOUNDSCHECK, all `lanes` entries are checked."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    if isinstance(index_type, types.BaseTuple):
        index = cgutils.unpack_tuple(builder, arguments[1])
    else:
        index = [arguments[1]]
    if context.enable_boundscheck:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(lanes - 1))]
        for end in (index, last):
            cgutils.get_item_pointer(context, builder, array_type, array, end, boundscheck=True)
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: _Vector) -> Any:
    """A vector as it is, or a number repeated in every lane."""
    if given == vector:
        return value
    number = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(context.get_value_type(vector)(None), number, ir.IntType(32)(0))
    return _shuffled(builder, first, [0] * vector.lanes)


def _lane_by_lane(operands: tuple[Any, ...], build: Callable[..., Any]) -> Any:
    """The signature and the code of `build(builder, *vectors)`. Numbers are repeated."""
    vector = next(operand for operand in operands if isinstance(operand, _Vector))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return build(builder, *(_as_vector(context, builder, *pair, vector) for pair in pairs))

    return vector(*operands), generate


def _load(_: Any, array: Any, index: Any) -> Any:
    """`load(array, index)`: the vector that starts there. `index` is a number or a tuple."""
    vector = _Vector(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, vector.lanes)
        pointer = builder.bitcast(address, context.get_value_type(vector).as_pointer())
        return builder.load(pointer, align=4)

    return vector(array, index), generate


def _repeat(_: Any, array: Any, index: Any) -> Any:
    """`repeat(array, index)`: that one entry, in every lane."""
    vector = _Vector(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entry = builder.load(_address(context, builder, signature, arguments, 1))
        return _as_vector(context, builder, entry, array.dtype, vector)

    return vector(array, index), generate


def _filled(_: Any, array: Any, number: Any) -> Any:
    """`filled(array, number)`: a vector of the array's type, with that number in every lane."""
    vector = _Vector(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, arguments[1], signature.args[1], vector)

    return vector(array, number), generate


def _store(_: Any, array: Any, index: Any, values: Any) -> Any:
    """`store(array, index, values)`: write a vector, or a repeated number, from that index on."""
    vector = _Vector(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, vector.lanes)
        stored = _as_vector(context, builder, arguments[2], signature.args[2], vector)
        builder.store(stored, builder.bitcast(address, stored.type.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.void(array, index, values), generate


def _if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`if_less(left, right, then, otherwise)`: `np.where(left < right, then, otherwise)`."""

    def build(builder: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), if_true, if_false)

    return _lane_by_lane((left, right, then, otherwise), build)


def _square_root(_: Any, vector: Any) -> Any:
    """`square_root(vector)`, lane by lane."""

    def build(builder: Any, values: Any) -> Any:
        name = f"llvm.sqrt.v{vector.lanes}f{vector.dtype.bitwidth}"
        kind = ir.FunctionType(values.type, [values.type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [values])

    return _lane_by_lane((vector,), build)


def _rotated(_: Any, vector: Any) -> Any:
    """`rotated(vector)`: `np.roll(vector, -1)`."""
    order = [*range(1, vector.lanes), 0]
    return _lane_by_lane((vector,), lambda builder, values: _shuffled(builder, values, order))


def _total(_: Any, vector: Any) -> Any:
    """`total(vector)`: the sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = arguments[0]
        while (half := values.type.count // 2) > 0:
            low = _shuffled(builder, values, [*range(half)])
            high = _shuffled(builder, values, [*range(half, 2 * half)])
            values = builder.fadd(low, high)
        return builder.extract_element(values, ir.IntType(32)(0))

    return vector.dtype(vector), generate


load = intrinsic(_load)
repeat = intrinsic(_repeat)
filled = intrinsic(_filled)
store = intrinsic(_store)
if_less = intrinsic(_if_less)
square_root = intrinsic(_square_root)
rotated = intrinsic(_rotated)
total = intrinsic(_total)


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return next((operand for operand in (left, right) if isinstance(operand, _Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code = _lane_by_lane(signature.args, getattr(ir.IRBuilder, instruction))[1]
        return code(context, builder, signature, arguments)

    type_callable(function)(lambda _: result_type)
    for operands in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(function, *operands)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@helper
def product_tile(left: Any, row: int, right: Any, column: int) -> tuple[Any, Any, Any, Any]:
    """Four vectors of `left @ right`: from `column` on, in `row` and in the three rows below."""
    first = second = third = fourth = filled(right, 0.0)
    for k in range(left.shape[1]):
        entries = load(right, (k, column))
        first = first + repeat(left, (row, k)) * entries
        second = second + repeat(left, (row + 1, k)) * entries
        third = third + repeat(left, (row + 2, k)) * entries
        fourth = fourth + repeat(left, (row + 3, k)) * entries
    return first, second, third, fourth


@helper
def multiply(left: Singles, right: Singles, product: Singles) -> None:
    """`product = left @ right`. Its shape is a multiple of `(TILE_ROWS, LANES)`."""
    for column in range(0, product.shape[1], LANES):
        for row in range(0, product.shape[0], TILE_ROWS):
            tile = product_tile(left, row, right, column)
            store(product, (row, column), tile[0])
            store(product, (row + 1, column), tile[1])
            store(product, (row + 2, column), tile[2])
            store(product, (row + 3, column), tile[3])
