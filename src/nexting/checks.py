"""Checks that turn a caller's values into plain numbers and arrays, or say what is wrong."""

import math
import numbers
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any, TypeGuard, TypeVar

import numpy as np

from nexting.arrays import Floats
from nexting.errors import InputError

Kind = TypeVar("Kind")


def whole_number(name: str, value: object, low: int = 0, high: float = math.inf) -> int:
    """`value` as an int from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{name} is {reprlib.repr(value)}; it must be a whole number")
    if not low <= int(value) <= high:
        raise InputError(f"{name} is {value}; it must be {_range_in_words(low, high)}")
    return int(value)


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as one finite float from `low` to `high`."""
    if type(value) is float and low <= value <= high and math.isfinite(value):
        return value
    array = finite(name, value, low, high)
    if array.ndim:
        raise InputError(f"{name} has shape {array.shape}; it must be one number")
    return float(array)


def positive(name: str, value: object) -> float:
    """`value` as one finite float above 0."""
    checked = number(name, value)
    if checked <= 0:
        raise InputError(f"{name} is {checked:g}; it must be above 0")
    return checked


def flag(name: str, value: object) -> bool:
    """`value` as one bool."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} is {reprlib.repr(value)}; it must be True or False")
    return bool(value)


def choice(name: str, value: object, *choices: str) -> str:
    """`value` as one of a few words."""
    if not isinstance(value, str) or value not in choices:
        allowed = " or ".join(map(repr, choices))
        raise InputError(f"{name} is {reprlib.repr(value)}; it must be {allowed}")
    return value


def instance(name: str, value: object, kind: type[Kind]) -> Kind:
    """`value` as an object of one of our public classes."""
    if not isinstance(value, kind):
        raise InputError(f"{name} is {reprlib.repr(value)}; it must be a {kind.__name__}")
    return value


def is_many(value: object) -> TypeGuard[Iterable[Any]]:
    """Whether `value` is a list or the like, and not one string, number or dictionary."""
    is_one = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not is_one


def listed(value: object) -> list[Any]:
    """`value` as a list. A single value becomes a list of one."""
    return list(value) if is_many(value) else [value]


def is_masked(value: object) -> bool:
    """Whether `value` is a masked array with some entry masked, or a list of such arrays."""
    if isinstance(value, list | tuple) and value and isinstance(value[0], np.ndarray):
        return any(map(np.ma.is_masked, value))
    return isinstance(value, np.ma.MaskedArray) and bool(np.ma.is_masked(value))


def floats(name: str, value: object) -> Floats:
    """`value` as an array that a kernel can take: C-contiguous, writable float64.

    The masked entries of a masked array become NaN.
    """
    if type(value) is np.ndarray and value.dtype == np.float64 and value.flags.carray:
        return value
    try:
        array = np.asarray(value)
        if value is not None and array.dtype.kind in "biufO":
            if is_masked(value):
                mask = np.ma.getmaskarray(np.ma.array(value))
                return floats(name, np.where(mask, np.nan, array))
            return array.astype(np.float64, order="C", copy=not array.flags.carray)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{name} is {reprlib.repr(value)}; it must be a number or an array of numbers")


def finite(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> Floats:
    """As `floats`, with every entry finite and from `low` to `high`.

    >>> finite("gamma", [0.5, 1.5], 0, 1)
    Traceback (most recent call last):
    nexting.errors.InputError: gamma[1] is 1.5; it must be from 0 to 1
    """
    array = floats(name, value)
    good = np.isfinite(array)
    if low > -math.inf or high < math.inf:
        good &= (array >= low) & (array <= high)
    if not good.all():
        place = np.unravel_index(np.argmin(good), array.shape)
        at = f"[{', '.join(map(str, place))}]" if place else ""
        need = _range_in_words(low, high) if np.isfinite(array[place]) else "finite"
        raise InputError(f"{name}{at} is {array[place]:g}; it must be {need}")
    return array


def table(name: str, value: object, n_rows: int, length: int) -> Floats:
    """A read-only table of finite numbers, from one number, one row or all the rows."""
    array = finite(name, value)
    if array.shape not in ((), (length,), (n_rows, length)):
        wanted = (n_rows, length) if n_rows > 1 else (length,)
        raise InputError(f"{name} has shape {array.shape}; give one number or shape {wanted}")
    return np.broadcast_to(array, (n_rows, length))


def _range_in_words(low: float, high: float) -> str:
    return f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
