"""Short vectors, which a kernel keeps in the processor's registers. Python cannot call these.

A vector holds 128 bytes, such as 32 `float32`. A *line* is a vector of 64 bytes, which is one line
of the cache. LLVM splits either into the registers that the processor has, on any processor.

The operators `+ - *` work on two vectors, or on a vector and a number. So do `/` for floats, and
`^` and `>>` for unsigned integers. Numba vectorises a loop by itself only after it has tested the
length, and whether the arrays overlap. For a short row those tests take longer than the arithmetic.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from nexting.compiled import helper

Singles = NDArray[np.float32]

LANES = 32
"""The length of a vector of `float32`."""

DOUBLE_LANES = 16
"""The length of a vector of `float64`."""

LINE = 8
"""The length of a line of `float64` or `uint64`."""

SINGLE_LINE = 16
"""The length of a line of `float32`."""

TILE_ROWS = 4 if "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features()) else 2
"""The rows of a matrix product that `product_tile` computes. Their sums fill eight registers.

With more, the sums would be kept in memory, which takes twice as long.
"""

_VECTOR_BITS = 1024
_LINE_BITS = 512
_INT32 = ir.IntType(32)


def padded(length: int, multiple: int = LANES) -> int:
    """The least multiple that is at least `length`."""
    return -(-length // multiple) * multiple


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, bits: int) -> None:
        self.dtype = dtype
        self.bits = bits
        self.lanes = bits // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.lanes})")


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
        given = list(zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True))
    else:
        given = [(arguments[1], index_type)]
    index = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    if context.enable_boundscheck:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(lanes - 1))]
        for end in (index, last):
            cgutils.get_item_pointer(context, builder, array_type, array, end, boundscheck=True)
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(order))(order))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: _Vector) -> Any:
    """A vector as it is, or a number repeated in every lane."""
    if given == vector:
        return value
    number = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(context.get_value_type(vector)(None), number, _INT32(0))
    return _shuffled(builder, first, [0] * vector.lanes)


def _first_vector(*operands: Any) -> Any:
    return next((operand for operand in operands if isinstance(operand, _Vector)), None)


def _lane_by_lane(operands: tuple[Any, ...], build: Callable[..., Any]) -> Any:
    """The signature and the code of `build(builder, *vectors)`. Numbers are repeated."""
    vector = _first_vector(*operands)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return build(builder, *(_as_vector(context, builder, *pair, vector) for pair in pairs))

    return vector(*operands), generate


def _llvm_function(name: str, operands: tuple[Any, ...]) -> Any:
    """The signature and the code of one of LLVM's functions of floats, lane by lane."""
    vector = _first_vector(*operands)
    full_name = f"llvm.{name}.v{vector.lanes}f{vector.dtype.bitwidth}"

    def build(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [value.type for value in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), values)

    return _lane_by_lane(operands, build)


# Making and storing vectors. An index is a number or a tuple.


def _makers(bits: int) -> tuple[Any, Any, Any]:
    """The three functions that make vectors of this size."""

    def load(_: Any, array: Any, index: Any) -> Any:
        """`load(array, index)`: the vector that starts there."""
        vector = _Vector(array.dtype, bits)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _address(context, builder, signature, arguments, vector.lanes)
            pointer = builder.bitcast(address, context.get_value_type(vector).as_pointer())
            return builder.load(pointer, align=4)

        return vector(array, index), generate

    def repeat(_: Any, array: Any, index: Any) -> Any:
        """`repeat(array, index)`: that one entry, in every lane."""
        vector = _Vector(array.dtype, bits)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            entry = builder.load(_address(context, builder, signature, arguments, 1))
            return _as_vector(context, builder, entry, array.dtype, vector)

        return vector(array, index), generate

    def filled(_: Any, array: Any, number: Any) -> Any:
        """`filled(array, number)`: a vector of the array's type, with that number in every lane."""
        vector = _Vector(array.dtype, bits)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _as_vector(context, builder, arguments[1], signature.args[1], vector)

        return vector(array, number), generate

    for function in (load, repeat, filled):
        function.__name__ += f"_{bits}"  # A kernel's key in the cache holds these names.
    return intrinsic(load), intrinsic(repeat), intrinsic(filled)


def _store(_: Any, array: Any, index: Any, values: Any) -> Any:
    """`store(array, index, values)`: write a vector, or a number repeated over 128 bytes."""
    vector = _first_vector(values, _Vector(array.dtype, _VECTOR_BITS))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, vector.lanes)
        stored = _as_vector(context, builder, arguments[2], signature.args[2], vector)
        builder.store(stored, builder.bitcast(address, stored.type.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.void(array, index, values), generate


load, repeat, filled = _makers(_VECTOR_BITS)
load_line, repeat_line, filled_line = _makers(_LINE_BITS)
store = intrinsic(_store)


# Arithmetic.


def _if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`if_less(left, right, then, otherwise)`: `np.where(left < right, then, otherwise)`."""

    def build(builder: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
        is_whole = isinstance(a.type.element, ir.IntType)
        compare = builder.icmp_unsigned if is_whole else builder.fcmp_ordered
        return builder.select(compare("<", a, b), if_true, if_false)

    return _lane_by_lane((left, right, then, otherwise), build)


def _square_root(_: Any, vector: Any) -> Any:
    """`square_root(vector)`, lane by lane."""
    return _llvm_function("sqrt", (vector,))


def _multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    """`multiply_add(x, y, z)`: x·y + z, in one instruction if the processor has it."""
    return _llvm_function("fmuladd", (x, y, z))


def _whole_part(_: Any, vector: Any) -> Any:
    """`whole_part(vector)`: `vector.astype(np.uint64)`, for `float64` from 0 to 2³¹."""
    whole = _Vector(types.uint64, vector.bits)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Most processors convert a vector at once only to 32 bits.
        narrow = builder.fptosi(arguments[0], ir.VectorType(_INT32, whole.lanes))
        return builder.zext(narrow, context.get_value_type(whole))

    return whole(vector), generate


def _total(_: Any, vector: Any) -> Any:
    """`total(vector)`: the sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = arguments[0]
        while (half := values.type.count // 2) > 0:
            low = _shuffled(builder, values, [*range(half)])
            high = _shuffled(builder, values, [*range(half, 2 * half)])
            values = builder.fadd(low, high)
        return builder.extract_element(values, _INT32(0))

    return vector.dtype(vector), generate


if_less = intrinsic(_if_less)
square_root = intrinsic(_square_root)
multiply_add = intrinsic(_multiply_add)
whole_part = intrinsic(_whole_part)
total = intrinsic(_total)


def _define_operator(function: Callable[..., Any], for_floats: str, for_integers: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_whole = isinstance(signature.return_type.dtype, types.Integer)
        instruction = getattr(ir.IRBuilder, for_integers if is_whole else for_floats)
        code = _lane_by_lane(signature.args, instruction)[1]
        return code(context, builder, signature, arguments)

    type_callable(function)(lambda _: lambda left, right: _first_vector(left, right))
    for operands in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(function, *operands)(generate)


_define_operator(operator.add, "fadd", "add")
_define_operator(operator.sub, "fsub", "sub")
_define_operator(operator.mul, "fmul", "mul")
_define_operator(operator.truediv, "fdiv", "")
_define_operator(operator.xor, "", "xor")
_define_operator(operator.rshift, "", "lshr")


@helper
def product_tile(left: Any, row: int, right: Any, column: int) -> tuple[Any, Any, Any, Any]:
    """`TILE_ROWS` vectors of `left @ right`: from `column` on, in `row` and in the rows below."""
    first = second = third = fourth = filled(right, 0.0)
    for k in range(left.shape[1]):
        entries = load(right, (k, column))
        first = first + repeat(left, (row, k)) * entries
        second = second + repeat(left, (row + 1, k)) * entries
        if TILE_ROWS == 4:
            third = third + repeat(left, (row + 2, k)) * entries
            fourth = fourth + repeat(left, (row + 3, k)) * entries
    return first, second, third, fourth


@helper
def multiply(left: Singles, right: Singles, product: Singles) -> None:
    """`product = left @ right`. Its shape is a multiple of `(4, LANES)`."""
    for column in range(0, product.shape[1], LANES):
        for row in range(0, product.shape[0], TILE_ROWS):
            tile = product_tile(left, row, right, column)
            for i in range(TILE_ROWS):
                store(product, (row + i, column), tile[i])


# Hints, which change no result.


def _prefetch(_: Any, array: Any, place: Any) -> Any:
    """`prefetch(array, place)` starts to load an entry of the flattened array into the cache.

    A place outside the array is harmless.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        # The flags mean: for reading, into every level of the cache, and as data.
        operands = [address, _INT32(0), _INT32(3), _INT32(1)]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), operands)
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


def _as_column(_: Any, matrix: Any) -> Any:
    """`as_column(matrix)` is the same matrix, which must have one column.

    The compiler then knows its width, and does not multiply every index by it.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(matrix)(context, builder, arguments[0])
        view.shape = builder.insert_value(view.shape, context.get_constant(types.intp, 1), 1)
        return view._getvalue()

    return matrix(matrix), generate


prefetch = intrinsic(_prefetch)
as_column = intrinsic(_as_column)
