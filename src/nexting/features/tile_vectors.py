"""The tile coder's two inner loops, on eight tilings at once. Only compiled code can call them.

The compiler does not vectorise such short loops by itself, because the arrays might overlap.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 8

SCRAMBLE_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
"""Each round is z ← (z xor z >> shift) × factor. This is the SplitMix64 finaliser."""

_WORDS = ir.VectorType(ir.IntType(64), LANES)
_NUMBERS = ir.VectorType(ir.DoubleType(), LANES)


def _add_axis(_: Any, out: Any, sums: Any, offsets: Any, position: Any, axis: Any) -> Any:
    """out[k] = sums[k] + stride × tile, where tile = ⌊position + offsets[k]⌋, or 0 at `beyond`.

    Each of the first three is a pair: an array, and the place where its eight entries start.
    `axis` is the pair (beyond, stride).
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        to = _address(context, builder, out, arguments[0], _WORDS)
        so_far = builder.load(_address(context, builder, sums, arguments[1], _WORDS), align=8)
        shifts = builder.load(_address(context, builder, offsets, arguments[2], _NUMBERS), align=8)
        beyond, stride = (
            _repeated(builder, builder.extract_value(arguments[4], i)) for i in (0, 1)
        )
        tiles = builder.fptosi(builder.fadd(_repeated(builder, arguments[3]), shifts), _WORDS)
        tiles = builder.select(builder.icmp_signed("==", tiles, beyond), _WORDS(None), tiles)
        builder.store(builder.add(so_far, builder.mul(tiles, stride)), to, align=8)
        return context.get_dummy_value()

    return types.void(out, sums, offsets, types.float64, axis), generate


def _hash_numbers(_: Any, numbers: Any, size: Any) -> Any:
    """numbers[k] = ⌊size × (the upper 32 bits of the scrambled number) / 2³²⌋, for such a pair."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, numbers, arguments[0], _WORDS)
        z = builder.load(address, align=8)
        for shift, factor in SCRAMBLE_ROUNDS:
            z = builder.mul(builder.xor(z, builder.lshr(z, _WORDS(shift))), _WORDS(factor))
        scaled = builder.mul(builder.lshr(z, _WORDS(32)), _repeated(builder, arguments[1]))
        builder.store(builder.lshr(scaled, _WORDS(32)), address, align=8)
        return context.get_dummy_value()

    return types.void(numbers, types.int64), generate


def _address(context: Any, builder: Any, pair_type: Any, pair: Any, kind: Any) -> Any:
    array = context.make_array(pair_type[0])(context, builder, builder.extract_value(pair, 0))
    entry = builder.gep(array.data, [builder.extract_value(pair, 1)])
    return builder.bitcast(entry, kind.as_pointer())


def _repeated(builder: Any, value: Any) -> Any:
    vector = ir.VectorType(value.type, LANES)(None)
    for lane in range(LANES):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


add_axis = intrinsic(_add_axis)
hash_numbers = intrinsic(_hash_numbers)
