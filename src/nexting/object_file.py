"""From recorded kernel calls to an object file, which a C program links.

All the arrays that the calls use are laid in one block of memory, the *state*. Each C function
calls the kernels in turn, with constant shapes and constant offsets into that block. The kernels
are the LLVM code that Numba made for Python, so there is no second implementation, and no C
compiler is needed.
"""

import bisect
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from nexting.call_sequence import RESULT_WORDS, MachineCall
from nexting.errors import InputError, unknown

MAKER = "Made by nexting export"
"""Every object file holds this text."""

ALIGNMENT = 64  # bytes. The state is quicker if it is aligned so, and the code needs only 8.

_BYTE = ir.IntType(8)
_INT = ir.IntType(32)
_WORD = ir.IntType(64)
_POINTER = _BYTE.as_pointer()


class Target(NamedTuple):
    """A kind of machine: its name for people, its C compiler, and its description for LLVM."""

    name: str
    compiler: str
    triple: str
    cpu: str
    features: str


# LLVM reads a triple by position. Without the vendor, `unknown`, it would not see `gnueabihf`, and
# would pass floats in integer registers.
_TARGETS = {
    "x86_64-linux-gnu": ("x86_64-unknown-linux-gnu", "x86-64", ""),
    "aarch64-linux-gnu": ("aarch64-unknown-linux-gnu", "generic", ""),
    "arm-linux-gnueabihf": ("armv7-unknown-linux-gnueabihf", "generic", "-neon,-d32,+vfp3d16"),
    "arm-linux-gnueabi": ("armv5te-unknown-linux-gnueabi", "generic", "+soft-float"),
}


def target_named(name: str | None) -> Target:
    """One of the targets that are offered, or with None this machine and its own processor."""
    if name is None:
        triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
        if not re.fullmatch(r"(x86_64|aarch64)-\w+-linux-gnu", triple):
            raise InputError(f"cannot export for {triple}; give --for {' or '.join(_TARGETS)}")
        return Target(
            f"{triple} on the processor {cpu} (not older ones)", "cc", triple, cpu, features
        )
    short = re.sub("-(unknown|pc)-", "-", re.sub("^armv7[al]?-", "arm-", str(name)))
    if short not in _TARGETS:
        raise unknown("target machine", name, _TARGETS)
    return Target(short, f"{short}-gcc", *_TARGETS[short])


class Function(NamedTuple):
    """`void f(state *, one pointer for each of the parameters)`, which makes the `calls`.

    Attributes:
        parameters: The arrays of the calls that the C caller supplies, so are not in the state.
        calls_if_zero: If given, the function also takes an `int`. With 0 it makes these calls.
    """

    calls: Sequence[MachineCall]
    parameters: Sequence[NDArray[Any]] = ()
    calls_if_zero: Sequence[MachineCall] | None = None


class StateLayout:
    """Where each array lies in the state. Arrays that share memory in Python share it there too.

    Attributes:
        content: The state, with what the arrays held when it was laid out.
    """

    def __init__(self, functions: Iterable[Function]) -> None:
        arrays = [array for function in functions for array in _state_arrays(function)]
        spans: list[list[int]] = []
        for start, end in sorted(map(byte_bounds, arrays)):
            if spans and start < spans[-1][1]:
                spans[-1][1] = max(spans[-1][1], end)
            else:
                spans.append([start, end])
        self._starts = [start for start, _ in spans]

        # In the order of use, so that the layout does not depend on the addresses in Python.
        self._offsets: dict[int, int] = {}
        size = 0
        for span in dict.fromkeys(map(self._span_of, arrays)):
            start, end = spans[span]
            size += -size % (ALIGNMENT if end - start >= ALIGNMENT else 8) + start % 8
            self._offsets[span] = size
            size += end - start
        self.content = bytearray(size + -size % ALIGNMENT)
        for array in map(_as_records, arrays):
            place = self.content, self.offset(array), array.strides
            np.ndarray(array.shape, array.dtype, *place)[...] = array

    def offset(self, array: NDArray[Any]) -> int:
        """The place of an array's first entry."""
        if not array.size:
            return 0
        span = self._span_of(array)
        return self._offsets[span] + int(array.ctypes.data) - self._starts[span]

    def _span_of(self, array: NDArray[Any]) -> int:
        return bisect.bisect_right(self._starts, array.ctypes.data) - 1


def _as_records(array: NDArray[Any]) -> NDArray[Any]:
    """The records of which an array is the bytes, if any. Their padding may hold other memory."""
    base = array.base
    if isinstance(base, np.ndarray) and base.dtype.names and base.nbytes == array.nbytes:
        return base
    return array


def _all_calls(function: Function) -> list[MachineCall]:
    return [*function.calls, *(function.calls_if_zero or ())]


def _state_arrays(function: Function) -> list[NDArray[Any]]:
    values = [value for call in _all_calls(function) for value in call.values]
    arrays = [value for value in values if isinstance(value, np.ndarray) and value.size]
    return [array for array in arrays if _parameter_of(array, function) is None]


def _parameter_of(array: NDArray[Any], function: Function) -> int | None:
    """The number of the parameter that an array is a view of, if there is one."""
    given = enumerate(function.parameters)
    return next((k for k, parameter in given if np.may_share_memory(array, parameter)), None)


@global_compiler_lock  # type: ignore[untyped-decorator]
def object_code(
    name: str,
    functions: Mapping[str, Function],
    texts: Mapping[str, Sequence[str]],
    layout: StateLayout,
    target: Target,
) -> bytes:
    """An object with `name_init`, and `name_key` for each key of `functions` and of `texts`.

    `name_init` fills a state with the layout's content. Each of `texts` is an array of C strings.
    """
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, reloc="pic", codemodel="small"
    )
    source = ir.Module(name)
    source.add_named_metadata("llvm.ident", [MAKER])
    _define_init(source, f"{name}_init", layout.content)
    for key, function in functions.items():
        _define_function(source, f"{name}_{key}", function, layout)
    for key, strings in texts.items():
        _define_strings(source, f"{name}_{key}", strings)

    module = llvm.parse_assembly(str(source))
    calls = [call for function in functions.values() for call in _all_calls(function)]
    for library in dict.fromkeys(call.library for call in calls):
        kernels = library._get_module_for_linking()
        module.triple = kernels.triple
        module.data_layout = kernels.data_layout
        module.link_in(kernels, preserve=True)
    module.triple = target.triple
    module.data_layout = str(machine.target_data)
    _optimise(module, machine, public={f"{name}_{key}" for key in ("init", *functions, *texts)})
    return bytes(machine.emit_object(module))


def _define_init(module: Any, name: str, content: bytearray) -> None:
    initial = _constant(module, content)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [_POINTER]), name)
    builder = ir.IRBuilder(function.append_basic_block())
    copy = module.declare_intrinsic("llvm.memcpy", [_POINTER, _POINTER, _WORD])
    is_volatile = ir.IntType(1)(0)
    operands = [function.args[0], initial, _WORD(len(content)), is_volatile]
    call = builder.call(copy, operands, arg_attrs={0: (), 1: ()})
    for attributes in call.arg_attributes.values():
        attributes.align = 1  # If it is not stated, LLVM 20 aborts for 32-bit ARM.
    builder.ret_void()


def _define_strings(module: Any, name: str, strings: Sequence[str]) -> None:
    encoded = [bytearray(f"{text}\0", "utf-8", "backslashreplace") for text in strings]
    array = ir.GlobalVariable(module, ir.ArrayType(_POINTER, len(strings)), name)
    array.initializer = array.value_type([_constant(module, text) for text in encoded])
    array.global_constant = True


def _constant(module: Any, content: bytearray) -> Any:
    """A pointer to constant bytes."""
    kind = ir.ArrayType(_BYTE, len(content))
    variable = ir.GlobalVariable(module, kind, module.get_unique_name("constant"))
    variable.initializer = kind(content)
    variable.global_constant = True
    return variable.bitcast(_POINTER)


def _define_function(module: Any, name: str, function: Function, layout: StateLayout) -> None:
    kinds = [_POINTER] * (1 + len(function.parameters))
    if function.calls_if_zero is not None:
        kinds.append(_INT)
    defined = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), name)
    builder = ir.IRBuilder(defined.append_basic_block())
    unused = builder.alloca(_WORD, RESULT_WORDS)  # For a kernel's result, and for its exception.

    def operand(value: Any, kind: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return kind(None if isinstance(kind, ir.PointerType) else value)
        if (k := _parameter_of(value, function)) is None:
            address = builder.gep(defined.args[0], [_WORD(layout.offset(value))])
        else:
            offset = value.ctypes.data - function.parameters[k].ctypes.data
            address = builder.gep(defined.args[1 + k], [_WORD(offset)])
        return builder.bitcast(address, kind)

    def make(calls: Sequence[MachineCall]) -> None:
        for call in calls:
            if call.symbol not in module.globals:
                ir.Function(module, call.function_type, call.symbol)
            parameters = call.function_type.args
            operands = [builder.bitcast(unused, kind) for kind in parameters[:2]]
            operands += map(operand, call.values, parameters[2:])
            builder.call(module.globals[call.symbol], operands)
        builder.ret_void()

    if function.calls_if_zero is not None:
        with builder.if_then(builder.icmp_signed("==", defined.args[-1], _INT(0))):
            make(function.calls_if_zero)
    make(function.calls)


def _optimise(module: Any, machine: Any, public: set[str]) -> None:
    """Hide all other symbols, drop what is unused, and put the constant shapes into the kernels."""
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name not in public:
            symbol.linkage = llvm.Linkage.private
    # Numba has optimised the kernels already. A whole second pass gains nothing, and reorders sums.
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_ipsccp_pass()
    passes.add_dead_arg_elimination_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
