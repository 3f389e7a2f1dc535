"""Operations that Numba has no name for. Only compiled code can call them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LINE = 8  # float64 values in a cache line


def _prefetch(_: Any, array: Any, place: Any) -> Any:
    """`prefetch(array, place)` starts to load an entry of the flattened array into the cache.

    A place outside the array is harmless.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, arguments[0], arguments[1], ir.IntType(8))
        # The flags mean: for reading, into every level of the cache, and as data.
        operands = [address, *(ir.Constant(ir.IntType(32), flag) for flag in (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), operands)
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


def _add_to_line(_: Any, out: Any, first: Any, scales: Any, rows: Any) -> Any:
    """`add_to_line(out, j, scales, rows)` adds Σₖ scales[k]·rows[k][j : j + 8] to out[j : j + 8].

    `scales` and `rows` are tuples of length 1 or 4. Four terms are summed as (a + b) + (c + d).

    The compiler can vectorise such a loop by itself. But it first tests the length and whether the
    arrays overlap, and for a short row those tests take longer than the arithmetic.
    """
    line = ir.VectorType(ir.DoubleType(), LINE)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        out_value, j, scale_values, row_values = arguments
        terms = []
        for k in range(len(rows)):
            row = builder.extract_value(row_values, k)
            entries = builder.load(_address(context, builder, rows[k], row, j, line), align=8)
            scale = _repeated(builder, builder.extract_value(scale_values, k), line)
            terms.append(builder.fmul(scale, entries))
        while len(terms) > 1:
            terms = [builder.fadd(a, b) for a, b in zip(terms[::2], terms[1::2], strict=True)]
        target = _address(context, builder, out, out_value, j, line)
        builder.store(builder.fadd(builder.load(target, align=8), terms[0]), target, align=8)
        return context.get_dummy_value()

    return types.void(out, types.int64, scales, rows), generate


def _as_column(_: Any, matrix: Any) -> Any:
    """`as_column(matrix)` is the same matrix, which must have one column.

    The compiler then knows its width, and does not multiply every index by it.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(matrix)(context, builder, arguments[0])
        view.shape = builder.insert_value(view.shape, context.get_constant(types.intp, 1), 1)
        return view._getvalue()

    return matrix(matrix), generate


def _address(context: Any, builder: Any, kind: Any, array: Any, place: Any, pointee: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [place]), pointee.as_pointer())


def _repeated(builder: Any, value: Any, vector_type: Any) -> Any:
    vector = ir.Constant(vector_type, None)
    for lane in range(vector_type.count):
        vector = builder.insert_element(vector, value, ir.Constant(ir.IntType(32), lane))
    return vector


prefetch = intrinsic(_prefetch)
add_to_line = intrinsic(_add_to_line)
as_column = intrinsic(_as_column)
