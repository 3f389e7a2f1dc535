"""The decorators that compile functions, and the one place where compiler options are set."""

import contextlib
import copy
import functools
import gc
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn, TypeVar, cast

import llvmlite.binding as llvm
import numba
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable

from nexting.errors import InputError
from nexting.kernel_cache import KernelCache, fill_cache, fingerprint, options_of

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    # Sums may be reordered and fused, so loops vectorise. Full fastmath would delete NaN checks.
    # Keep a sum out of any loop that stores, or its order could depend on the arrays' addresses.
    "fastmath": {"contract", "reassoc"},
    "error_model": "numpy",
    # Without reference counts a view costs nothing. In return, compiled code cannot allocate.
    "_nrt": False,
    "no_cfunc_wrapper": True,  # Nothing calls a kernel from C, and a wrapper takes time to compile.
}


class KernelCall(NamedTuple):
    """A kernel's Numba dispatcher, and the arguments of one call."""

    dispatcher: Any
    arguments: tuple[Any, ...]

    @property
    def signature(self) -> tuple[Any, ...]:
        """Numba's types of the arguments."""
        return tuple(map(numba.typeof, self.arguments))


_recorded: ContextVar[list[KernelCall] | None] = ContextVar("recorded", default=None)


def helper(function: Function) -> Function:
    """Let kernels call a function, which is compiled into them. Python can still call it."""
    options = _options(function, forceinline=True)
    register_jitable(pipeline_class=_HelperCompiler, **options)(function)
    return function


def strict_helper(function: Function) -> Function:
    """As `helper`, but it rounds exactly as written, so it gives the same bits in any kernel."""
    options = _options(function, forceinline=True, fastmath=False)
    register_jitable(pipeline_class=_HelperCompiler, **options)(function)
    return function


def large_kernel(function: Function) -> Function:
    """As `kernel`, but its loops are not unrolled. Then it compiles in a quarter less time.

    That suits a kernel of many helpers, whose long loops use `nexting.vectors`.
    """
    return kernel(function, unrolls=False)


def kernel(function: Function, *, unrolls: bool = True) -> Function:
    """Compile a function that Python calls. It is serial, releases the GIL, and is cached on disk.

    A kernel checks no bounds and allocates nothing. Its caller checks the arguments, and passes
    C-contiguous, writable arrays, so that one signature serves every call.
    """
    if numba.config.DISABLE_JIT:
        return cast(Function, _refuse_to_run)
    options = _options(function, nogil=True)
    # Kernels made by one factory function need separate symbols and separate cache files.
    function.__qualname__ += f"_{fingerprint(function)}"
    compiler = _KernelCompiler if unrolls else _LargeKernelCompiler
    dispatcher = numba.njit(pipeline_class=compiler, **options)(function)
    with contextlib.suppress(RuntimeError):  # Raised if no cache folder is writable.
        dispatcher._cache = KernelCache(function)
    dispatcher.compile = functools.partial(_quickly, dispatcher.compile)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        calls = _recorded.get()
        if calls is None:
            return dispatcher(*arguments)
        return calls.append(KernelCall(dispatcher, arguments))

    cast(Any, call).dispatcher = dispatcher
    return cast(Function, call)


@contextlib.contextmanager
def recorded_calls() -> Iterator[list[KernelCall]]:
    """Meanwhile, this thread's calls to kernels are added to a list, and are not run."""
    calls: list[KernelCall] = []
    token = _recorded.set(calls)
    try:
        yield calls
    finally:
        _recorded.reset(token)


def compile_ahead(calls: Iterable[KernelCall]) -> None:
    """Load the kernels of some calls. If much must be compiled, use several cores for it."""
    fill_cache([(call.dispatcher, call.signature) for call in calls])


def entry_point(function: Function, *arguments: Any) -> Function:
    """A kernel compiled for the types of these arguments. Calls to it do not check their types."""
    if numba.config.DISABLE_JIT:
        _refuse_to_run()
    dispatcher = cast(Any, function).dispatcher
    return cast(Function, dispatcher.compile(tuple(map(numba.typeof, arguments))))


def _quickly(compiler: Callable[[Any], Any], signature: Any) -> Any:
    """The compiler makes so many objects that collections would take a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return compiler(signature)
    finally:
        if was_enabled:
            gc.enable()


# Python keeps its frames in small pieces of memory, and maps and unmaps one whenever calls cross an
# edge. That takes another tenth. One large frame gets a piece with room for all the deeper ones.
_quickly.__code__ = _quickly.__code__.replace(co_stacksize=2**16)


def _options(function: Callable[..., Any], **changes: Any) -> dict[str, Any]:
    """The options for one function. They are part of its key in the cache."""
    options = _OPTIONS | changes
    options_of[function] = repr(options | {"fastmath": sorted(options["fastmath"] or ())})
    return options


def _refuse_to_run(*_: Any) -> NoReturn:
    raise InputError("NUMBA_DISABLE_JIT is set, but nexting needs Numba's compiler; unset it")


# Numba optimises each function three times, and makes machine code even for a helper, which is only
# ever inlined. These classes leave that out, and the passes for what no kernel can use. That saves
# half of the time.

_UNUSED_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    typed_passes.NopythonRewrites,  # It joins expressions of whole arrays.
)


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    _level = 3
    _unrolls = True

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        tuning = llvm.create_pipeline_tuning_options(self._level)
        tuning.loop_vectorization = True
        tuning.slp_vectorization = False
        tuning.loop_unrolling = self._unrolls
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _LargeKernelLibrary(_KernelLibrary):
    _level = 2
    _unrolls = False


class _HelperLibrary(_LargeKernelLibrary):
    """It is optimised, because some loops would not be vectorised after they were inlined."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(copy.copy(codegen), name)
        self._codegen.set_env = lambda *_: None  # It would write into the machine code's data.

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _KernelCompiler(Compiler):  # type: ignore[misc]
    _library_class = _KernelLibrary

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0] not in _UNUSED_PASSES]
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = self._library_class(codegen, function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _LargeKernelCompiler(_KernelCompiler):
    _library_class = _LargeKernelLibrary


class _HelperCompiler(_KernelCompiler):
    _library_class = _HelperLibrary
