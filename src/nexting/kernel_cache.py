"""The disk cache of compiled kernels, and filling it on several cores.

Numba's own cache notices a change to a kernel's file, but not to the helpers and constants that
the kernel imports. It also fails when a cache file is damaged or cannot be written. This one does
neither.
"""

import collections
import concurrent.futures
import contextlib
import enum
import hashlib
import importlib
import inspect
import logging
import numbers
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

options_of: dict[Callable[..., Any], str] = {}
"""The compiler options of each kernel and helper, as text."""

_LIBRARIES = ("llvmlite", "numba", "numpy")
_CONSTANTS = (numbers.Number, str, bytes, type(None), np.generic, np.dtype, enum.Enum)
_MOST_PROCESSES = 4
_SIZE_PER_PROCESS = 60_000  # See `_size`. So much takes about 4 s, and a process 2 s to start.

_logger = logging.getLogger(__name__)


class KernelCache(FunctionCache):  # type: ignore[misc]
    """A cache keyed by `fingerprint`. If it cannot be used, the kernel is compiled again."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise any exception.
            self._clear()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        _logger.debug("compiled %s", self._py_func.__name__)
        try:
            super().save_overload(sig, data)
        except Exception:  # The index may now name a file that holds an older kernel.
            self._clear()

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return sig, codegen.magic_tuple(), fingerprint(self._py_func)

    def _clear(self) -> None:
        with contextlib.suppress(OSError):
            self.flush()


def fingerprint(function: Callable[..., Any]) -> str:
    """A digest of a function's bytecode, and of every helper and constant that it uses so far."""
    description = "\n".join(_describe(function, (), set()))
    return hashlib.sha256(description.encode()).hexdigest()[:16]


def _describe(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[str]:
    """Lines of text that change when `value` does. `names` are the attributes that may be read."""
    if isinstance(value, _CONSTANTS):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape, value.tobytes()))
    elif isinstance(value, frozenset):
        yield repr(sorted(map(repr, value)))
    elif isinstance(value, tuple):
        yield repr((len(value), getattr(value, "_fields", None)))
        for item in value:
            yield from _describe(item, names, seen)
    elif isinstance(value, CodeType):
        yield repr((value.co_code, value.co_names, value.co_varnames))
        yield from _describe(value.co_consts, names, seen)
    elif inspect.ismodule(value) or inspect.isclass(value):
        yield from _describe_namespace(value, names, seen)
    elif inspect.isfunction(function := inspect.unwrap(value)):
        yield from _describe_function(function, seen)
    else:
        yield getattr(value, "__name__", type(value).__name__)


def _describe_namespace(owner: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[str]:
    """Describe a module or a class, such as a named tuple."""
    yield owner.__name__
    if owner.__name__.partition(".")[0] in _LIBRARIES or (owner, names) in seen:
        return
    seen.add((owner, names))
    members = vars(owner)
    yield repr((members.get("_fields"), members.get("_field_defaults")))
    for name in names:
        if name in members:
            yield from _describe(members[name], names, seen)


def _describe_function(function: FunctionType, seen: set[Any]) -> Iterator[str]:
    yield f"{function.__module__}.{function.__name__}"
    if function in seen or str(function.__module__).partition(".")[0] in _LIBRARIES:
        return
    seen.add(function)
    yield options_of.get(function, "")
    code = function.__code__
    names = _names_in(code)
    without_docstring = tuple(item for item in code.co_consts if item is not function.__doc__)
    closed_over = tuple(cell.cell_contents for cell in function.__closure__ or ())
    in_module = tuple(function.__globals__[name] for name in names if name in function.__globals__)
    body = code.replace(co_consts=without_docstring)
    yield from _describe((body, function.__defaults__, closed_over, in_module), names, seen)


def _names_in(code: CodeType) -> tuple[str, ...]:
    """The global names and attribute names in some code, and in the functions defined in it."""
    inner = [item for item in code.co_consts if isinstance(item, CodeType)]
    return code.co_names + tuple(name for item in inner for name in _names_in(item))


# Numba compiles on one core, mostly in Python. So other processes compile some of a model's kernels
# into the cache, from which this one loads them. What they fail to do is compiled at its first use.


def fill_cache(kernels: Iterable[tuple[Any, Any]]) -> None:
    """Load or compile pairs of a dispatcher and a signature. NUMBA_NUM_THREADS limits the cores."""
    # One process takes all of a kernel's signatures, because they share an index file.
    missing: dict[Any, list[Any]] = {}
    for dispatcher, signature in kernels:
        if _can_be_shared(dispatcher) and not _load(dispatcher, signature):
            missing.setdefault(dispatcher, []).append(signature)
    sizes = {dispatcher: _size(dispatcher) for dispatcher in missing}
    beside_largest = sum(sizes.values()) - max(sizes.values(), default=0)
    n_processes = min(numba.config.NUMBA_NUM_THREADS, _MOST_PROCESSES)
    n_workers = min(n_processes - 1, beside_largest // _SIZE_PER_PROCESS)
    if not n_workers or not sys.executable or getattr(sys, "frozen", False):
        return

    _logger.debug("compiling in %d processes", 1 + n_workers)
    jobs = collections.deque(sorted(missing.items(), key=lambda job: sizes[job[0]]))
    with concurrent.futures.ThreadPoolExecutor(n_workers) as pool, contextlib.ExitStack() as stack:
        fed = []
        with contextlib.suppress(OSError):
            for _ in range(n_workers):
                worker = _start_worker()
                stack.callback(worker.kill)
                fed.append(pool.submit(_feed, worker, jobs))
        for dispatcher, signatures in _taken(jobs):
            for signature in signatures:
                dispatcher.compile(signature)
        concurrent.futures.wait(fed)


def _can_be_shared(dispatcher: Any) -> bool:
    """Whether another process can find a kernel by its name, and has a cache to put it in."""
    function = dispatcher.py_func
    found = getattr(sys.modules[function.__module__], function.__name__, None)
    is_named = getattr(found, "dispatcher", None) is dispatcher
    return is_named and isinstance(dispatcher._cache, KernelCache)


@global_compiler_lock  # type: ignore[untyped-decorator]
def _load(dispatcher: Any, signature: Any) -> bool:
    """Load a kernel from the cache if it is there, and return whether it is now ready."""
    if signature in dispatcher.overloads:
        return True
    if compiled := dispatcher._cache.load_overload(signature, dispatcher.targetctx):
        dispatcher.add_overload(compiled)
    return compiled is not None


def _size(dispatcher: Any) -> int:
    """The length of the description of a kernel and its helpers. Compile time follows it."""
    return sum(map(len, _describe(dispatcher.py_func, (), set())))


def _taken(jobs: collections.deque[Any]) -> Iterator[Any]:
    """Take the largest job that is left, again and again. Several threads may do so at once."""
    with contextlib.suppress(IndexError):
        while True:
            yield jobs.pop()


def _start_worker() -> "subprocess.Popen[bytes]":
    settings = {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    settings["NUMBA_CACHE_DIR"] = numba.config.CACHE_DIR
    command = [sys.executable, "-P", "-c", f"import {__name__}; {__name__}._work()"]
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=os.environ | settings
    )


def _feed(worker: Any, jobs: collections.deque[Any]) -> None:
    """Give a worker one job after another. It answers each with a line."""
    with worker:
        for dispatcher, signatures in _taken(jobs):
            function = dispatcher.py_func
            pickle.dump((function.__module__, function.__name__, signatures), worker.stdin)
            worker.stdin.flush()
            if not worker.stdout.readline():
                return
            _logger.debug("compiled %s", function.__name__)


def _work() -> None:
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        module, name, signatures = pickle.load(sys.stdin.buffer)
        for signature in signatures:
            getattr(importlib.import_module(module), name).dispatcher.compile(signature)
        print(flush=True)
    os._exit(0)  # Freeing all that was compiled would keep the other process waiting.
