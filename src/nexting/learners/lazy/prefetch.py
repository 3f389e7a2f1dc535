"""Ask the processor for memory ahead of its use. Hashed features leave it nothing to guess by."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _prefetch(_: Any, array: Any, place: Any) -> Any:
    """`prefetch(array, place)` names an entry of the flattened array. A wrong place is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        for_data_to_keep = [ir.Constant(ir.IntType(32), flag) for flag in (0, 3, 1)]
        operands = [address, *for_data_to_keep]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), operands)
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


prefetch = intrinsic(_prefetch)
