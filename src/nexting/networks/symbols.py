"""Checks that turn a caller's actions and observations, numbers or words, into whole numbers."""

import reprlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nexting import checks
from nexting.arrays import Bools, Ints
from nexting.errors import InputError

MAX_SYMBOLS = 10_000
BIT = ("0", "1")

Names = tuple[str, ...]
Shape = tuple[int | None, ...]


class Steps(NamedTuple):
    """T checked steps.

    Attributes:
        actions: `(T,)`.
        observations: `(T, channels)`. A symbol is one channel, and each bit of a vector is one.
        starts: `(T,)`: whether the step opens an episode.
        learn: `(T,)`: whether to learn from the step.
    """

    actions: Ints
    observations: Ints
    starts: Bools
    learn: Bools

    def part(self, steps: slice) -> "Steps":
        """A view of some of the steps."""
        return Steps._make(column[steps] for column in self)


def checked_steps(
    actions: Any,
    observations: Any,
    starts: Any,
    learn: Any,
    action_names: Names,
    observation_names: Names,
    block: bool,
    width: tuple[int, ...] = (),
) -> Steps:
    """A caller's block of steps, or one step. `width` is the shape of one observation."""
    plural = "s" if block else ""
    time = (None,) if block else ()
    seen = symbols("observation" + plural, observations, observation_names, (*time, *width))
    taken = symbols("action" + plural, actions, action_names, seen.shape[: len(time)])
    return Steps(
        actions=taken.reshape(-1),
        observations=seen.reshape(-1, *width or (1,)),
        starts=mask("starts", False if starts is None else starts, taken.size),
        learn=mask("learn", learn, taken.size),
    )


def checked_count(name: str, value: object, low: int = 1) -> int:
    """A number of actions, symbols, bits or levels."""
    return checks.whole_number(name, value, low, MAX_SYMBOLS)


def checked_names(what: str, names: Sequence[str] | None, size: int) -> Names:
    """`size` different words, which are numerals unless given."""
    if names is None:
        return tuple(map(str, range(size)))
    words = tuple(map(str, names)) if isinstance(names, Iterable) else ()
    if isinstance(names, str) or not len(words) == len(set(words)) == size:
        raise InputError(f"the {what} names are {reprlib.repr(names)}; give {size} different ones")
    return words


def symbols(what: str, given: Any, names: Names, shape: Shape) -> Ints:
    """`given` as an array of indices into `names`. It may hold the indices, or the names.

    None in `shape` allows any length. Where there is only one name, None may be given for it.

    >>> symbols("actions", ["right", 0], ("left", "right"), (None,))
    array([1, 0])
    """
    if not shape and type(given) is int and 0 <= given < len(names):
        return np.array(given)
    if given is None and len(names) == 1 and None not in shape:
        return np.zeros([size or 0 for size in shape], np.int64)
    if checks.is_masked(given):
        raise InputError(f"{what} has masked entries; leave those steps out")
    array = _shaped(what, given, shape)
    if array.dtype.kind in "biuf":
        codes = array
    else:
        array = np.asarray(given, object).reshape(array.shape)
        known: dict[str | None, int] = {name: code for code, name in enumerate(names)}
        if len(names) == 1:
            known[None] = 0
        codes = np.reshape([_code(item, known) for item in array.flat], array.shape)
    valid = (codes >= 0) & (codes < len(names))
    if codes.dtype.kind == "f":
        valid &= codes == np.floor(codes)
    if not valid.all():
        index = np.unravel_index(np.argmin(valid), array.shape)
        at = f"[{', '.join(map(str, index))}]" if index else ""
        raise InputError(f"{what}{at} is {reprlib.repr(array.item(index))}; {_choices(names)}")
    return np.array(codes, np.int64, order="C")


def mask(what: str, given: Any, length: int) -> Bools:
    """One truth value for all of `length` steps, or one for each."""
    if isinstance(given, bool | np.bool_):
        return np.full(length, given)
    return symbols(what, given, BIT, (length,)).astype(bool)


def _shaped(what: str, given: Any, shape: Shape) -> np.ndarray[Any, Any]:
    wanted = "one value" if not shape else f"shape {shape}".replace("None", "T")
    try:
        array = np.asarray(given)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} is {reprlib.repr(given)}; give {wanted}") from error
    if array.shape == (0,) and len(shape) == 2:
        array = array.reshape(0, shape[1] or 0)
    pairs = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(size not in (None, found) for size, found in pairs):
        found = f"has shape {array.shape}" if array.ndim else f"is {reprlib.repr(given)}"
        raise InputError(f"{what} {found}; give {wanted}")
    return array


def _code(item: Any, known: dict[str | None, int]) -> float:
    if item is None or isinstance(item, str):
        return known.get(item, -1)
    numeric = isinstance(item, int | float | np.integer | np.floating | np.bool_)
    return float(item) if numeric and 0 <= item <= MAX_SYMBOLS else -1


def _choices(names: Names) -> str:
    span = "0 or None" if len(names) == 1 else f"a whole number from 0 to {len(names) - 1}"
    numerals = names == checked_names("", None, len(names))
    return f"it must be {span}" + ("" if numerals else f", or one of {reprlib.repr(list(names))}")
