"""The one place where compiler options are set."""

import functools
import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    # Sums may be reordered and fused, so loops vectorise. Full fastmath would delete NaN checks.
    # Keep a sum out of any loop that stores, or its order could hang on where the arrays lie.
    "fastmath": {"contract", "reassoc"},
    "error_model": "numpy",
    # Without reference counts a view costs nothing. In return, compiled code cannot allocate.
    "_nrt": False,
    "no_cfunc_wrapper": True,  # Nothing calls a kernel from C, and a wrapper takes time to compile.
}
_helpers: set[Callable[..., Any]] = set()


def helper(function: Function) -> Function:
    """Let kernels call a function, which is compiled into them. Python can still call it."""
    register_jitable(forceinline=True, **_OPTIONS)(function)
    _helpers.add(function)
    return function


def strict_helper(function: Function) -> Function:
    """As `helper`, but rounding just as written, so that it gives the same bits in any kernel."""
    register_jitable(forceinline=True, **{**_OPTIONS, "fastmath": False})(function)
    _helpers.add(function)
    return function


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: serial, free of the GIL, and cached on disk.

    A kernel checks no bounds and allocates nothing. Its caller checks the arguments, and passes
    C-contiguous, writable arrays, so that one signature serves every call.
    """
    # Numba's cache watches only the kernel's own file. It files a kernel under its name, so a
    # name that carries a digest of the helpers follows edits to them too.
    function.__qualname__ += f"_{_digest(function):08x}"
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # No cache folder is writable.
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def entry_point(function: Function, *arguments: Any) -> Function:
    """A kernel as compiled for arguments like these. It trusts each call to pass such types."""
    if numba.config.DISABLE_JIT:
        return function
    return cast(Function, cast(Any, function).compile(tuple(map(numba.typeof, arguments))))


def _digest(function: Callable[..., Any]) -> int:
    """A checksum of the files of the helpers in a function's reach, and of what it closes over."""
    reached, waiting = set(), [function]
    while waiting:
        caller = waiting.pop()
        reached.add(caller)
        in_scope = [*caller.__globals__.values(), *_closed_over(caller)]
        waiting += {f for f in in_scope if inspect.isfunction(f) and f in _helpers} - reached
    files = sorted({__file__, *map(inspect.getfile, reached)})
    variant = [getattr(value, "__qualname__", value) for value in _closed_over(function)]
    return zlib.crc32(repr([*map(_checksum, files), *variant]).encode())


def _closed_over(function: Callable[..., Any]) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


@functools.cache
def _checksum(file: str) -> int:
    return zlib.crc32(Path(file).read_bytes())
