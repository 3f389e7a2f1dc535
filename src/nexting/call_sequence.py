"""A sequence of kernel calls that is recorded once, and then repeated by one call from Python.

One row passes through tens of kernels. Passing their arrays from Python takes much longer than
their arithmetic. But the arrays are the same on every row, so their addresses and shapes can be
written down once, as a list of machine words:

    [caller, kernel, the number of arguments' words, those words ...], [caller, kernel, ...], ...

A *caller* is a few instructions that load one kernel's arguments from such a list, and call it.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from nexting.arrays import Ints
from nexting.compiled import KernelCall, compile_ahead, entry_point, kernel, recorded_calls

_WORD = ir.IntType(64)
_STATUS = ir.IntType(32)  # A kernel returns 0 unless it has raised an exception.
_CALLER = ir.FunctionType(_STATUS, [_WORD, _WORD])  # The addresses of the kernel and of its words.
_HEADER_WORDS = 3
RESULT_WORDS = 8  # Room for what a kernel returns, which is not used.


class StopCalls(Exception):
    """A kernel may raise this, so that the later calls of a sequence are not made."""


class CallSequence:
    """The kernel calls that `function` makes. Recording compiles them, but does not run them.

    `function` must only make arrays and pass them to kernels. It must not read their contents or a
    kernel's result, and the calls that it makes must not depend on anything that can change.

    Attributes:
        run: Makes the calls, and returns whether an exception stopped them.
    """

    def __init__(self, function: Callable[[], object]) -> None:
        with recorded_calls() as calls:
            function()
        compile_ahead(calls)
        words = [word for call in calls for word in _call_words(machine_call(call))]
        array = np.array(words, np.int64)
        self.run: Callable[[], bool] = functools.partial(entry_point(_run_calls, array), array)
        vars(self.run)["calls"] = calls  # They keep the arrays alive for as long as `run` is.

    def __call__(self) -> None:
        """Make the calls, on whatever the arrays hold now."""
        if self.run():
            raise RuntimeError("a kernel raised an exception")


class MachineCall(NamedTuple):
    """A kernel call as the processor makes it.

    Attributes:
        library: Numba's library that holds the kernel, under the name `symbol`.
        function_type: Its LLVM type. The first two parameters receive the result and any exception.
        values: The other parameters: numbers, and an array wherever its address goes.
    """

    library: Any
    symbol: str
    function_type: Any
    values: list[Any]


def machine_call(call: KernelCall) -> MachineCall:
    """Compile the kernel of a call, and take its arguments apart."""
    argument_types = call.signature
    call.dispatcher.compile(argument_types)
    compiled = call.dispatcher.overloads[argument_types]
    convention = compiled.target_context.call_conv
    function_type = convention.get_function_type(compiled.signature.return_type, argument_types)
    values = list(_flattened(call.arguments))
    if len(values) != len(function_type.args) - 2:
        raise TypeError(f"cannot record the arguments of {compiled.fndesc.qualname}")
    return MachineCall(compiled.library, compiled.fndesc.llvm_func_name, function_type, values)


def _flattened(value: Any) -> Iterator[Any]:
    """An argument as Numba passes it: a tuple item by item, and an array field by field."""
    if isinstance(value, tuple):
        for item in value:
            yield from _flattened(item)
    elif isinstance(value, np.ndarray):
        yield from (0, 0)  # Its owner and its Python object. Kernels use neither.
        yield from (value.size, value.itemsize, value, *value.shape, *value.strides)
    else:
        yield float(value) if isinstance(value, float) else int(value)


def _call_words(call: MachineCall) -> list[int]:
    parameters = call.function_type.args[2:]
    kinds = tuple(_WORD if isinstance(kind, ir.PointerType) else kind for kind in parameters)
    caller = _caller(kinds).get_pointer_to_function(_caller_name(kinds))
    address = call.library.get_pointer_to_function(call.symbol)
    return [caller, address, len(call.values), *map(_word, call.values)]


def _word(value: Any) -> int:
    if isinstance(value, float):
        return int(np.float64(value).view(np.int64))
    return int(value.ctypes.data if isinstance(value, np.ndarray) else value)


def _caller_name(kinds: Any) -> str:
    return "nexting_call_" + "_".join(map(str, kinds))


@functools.cache
@global_compiler_lock  # type: ignore[untyped-decorator]
def _caller(kinds: tuple[Any, ...]) -> Any:
    """A library that holds the caller for kernels whose parameters have these machine types."""
    name = _caller_name(kinds)
    library = cpu_target.target_context.codegen().create_library(name)
    module = library.create_ir_module(name)
    function = ir.Function(module, _CALLER, name)
    builder = ir.IRBuilder(function.append_basic_block())
    kernel_address, words_address = function.args
    arguments = [builder.alloca(_WORD, RESULT_WORDS), builder.alloca(_WORD)]
    for place, kind in enumerate(kinds):
        address = builder.add(words_address, _WORD(8 * place))
        word = builder.load(builder.inttoptr(address, _WORD.as_pointer()))
        convert = builder.bitcast if kind == ir.DoubleType() else builder.trunc
        arguments.append(convert(word, kind))
    native = ir.FunctionType(_STATUS, [argument.type for argument in arguments])
    builder.ret(builder.call(builder.inttoptr(kernel_address, native.as_pointer()), arguments))
    library.add_ir_module(module)
    library.finalize()
    return library


def _define_call(_: Any, caller: Any, kernel_address: Any, words_address: Any) -> Any:
    """`_call(caller, kernel_address, words_address)` runs the caller that is at an address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.call(builder.inttoptr(arguments[0], _CALLER.as_pointer()), arguments[1:])

    return types.int32(types.int64, types.int64, types.int64), generate


_call = intrinsic(_define_call)


@kernel
def _run_calls(words: Ints) -> bool:
    """Returns whether a call raised an exception."""
    first = 0
    while first < len(words):
        words_address = np.int64(words.ctypes.data) + 8 * (first + _HEADER_WORDS)
        if _call(words[first], words[first + 1], words_address) != 0:
            return True
        first += _HEADER_WORDS + words[first + 2]
    return False
