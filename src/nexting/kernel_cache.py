"""The disk cache of compiled kernels.

Numba's own cache notices a change to a kernel's file, but not to the helpers and constants that
the kernel imports. It also fails when a cache file is damaged or cannot be written. This one does
neither.
"""

import contextlib
import enum
import hashlib
import inspect
import logging
import numbers
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache

options_of: dict[Callable[..., Any], str] = {}
"""The compiler options of each kernel and helper, as text."""

_LIBRARIES = ("llvmlite", "numba", "numpy")
_CONSTANTS = (numbers.Number, str, bytes, type(None), np.generic, np.dtype, enum.Enum)


class KernelCache(FunctionCache):  # type: ignore[misc]
    """A cache keyed by `fingerprint`. If it cannot be used, the kernel is compiled again."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise any exception.
            self._clear()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        logging.getLogger(__name__).debug("compiled %s", self._py_func.__name__)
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
