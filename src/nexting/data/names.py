"""Column names: finding the column that a user means, and naming the values of a source."""

import fnmatch
import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from nexting.errors import InputError, unknown

_MOST_LISTED = 12


def find_column(name: object, columns: Iterable[object]) -> str:
    """The column that a user means. Case and spaces do not matter, and a unique ending will do.

    >>> find_column("grip_force", ["time", "Grip Force "]), find_column("z", ["imu/accel.z"])
    ('Grip Force ', 'imu/accel.z')
    """
    names = [str(column) for column in columns]
    found = matches(name, names) or _with_ending(str(name), names)
    if not found:
        raise unknown("column", name, names)
    if len(found) > 1:
        choices = " or ".join(map(repr, found[:_MOST_LISTED]))
        raise InputError(f"column {name!r} could be {choices}; write it exactly")
    return found[0]


def is_known(name: str, columns: Collection[str]) -> bool:
    """Whether a name or a pattern means at least one of the columns."""
    return bool(matches(name, columns) or _with_ending(name, columns) or _fitting(name, columns))


def is_pattern(name: str) -> bool:
    """Whether a name has a wildcard: `*` for any text, or `?` for one character."""
    return "*" in name or "?" in name


def select_columns(
    names: Iterable[str], columns: Collection[str], signals: Collection[str] | None = None
) -> list[str]:
    """The columns that some names and patterns mean, each once.

    Args:
        signals: The columns that a pattern can mean. By default, all.

    >>> select_columns(["imu/*", "force"], ["force", "imu/x", "imu/y"])
    ['imu/x', 'imu/y', 'force']
    """
    selected = []
    for name in names:
        if name in columns:
            selected.append(name)
        elif not is_pattern(name) or matches(name, columns):
            selected.append(find_column(name, columns))
        elif fitting := _fitting(name, columns if signals is None else signals):
            selected += fitting
        else:
            raise InputError(f"no signal fits the pattern {name!r}; there are {listed([*columns])}")
    return list(dict.fromkeys(selected))


def select_known(names: Iterable[str], columns: Collection[str]) -> list[str]:
    """As `select_columns`. A name that means no column is left for its user to refuse."""
    return select_columns([name for name in names if is_known(name, columns)], columns)


def matches(name: object, names: Collection[str]) -> list[str]:
    """The names that equal `name`, by the strictest comparison by which any does."""
    if str(name) in names:
        return [str(name)]
    for simplify in (str.strip, _without_case, _without_separators):
        wanted = simplify(str(name))
        if found := [other for other in names if simplify(other) == wanted]:
            return found
    return []


def distinct(names: Sequence[str]) -> list[str]:
    """Names for all columns: a blank one gets its number, and a repeated one a suffix.

    >>> distinct(["", "x", "x", "grip\\nforce"])
    ['1', 'x', 'x.1', 'grip force']
    """
    taken = set(names)
    repeats = Counter[str]()
    chosen: dict[str, None] = {}
    for place, name in enumerate(names):
        stem = name.replace("\n", " ") or str(place + 1)
        choice = stem
        while choice in chosen or (choice != name and choice in taken):
            repeats[stem] += 1
            choice = f"{stem}.{repeats[stem]}"
        chosen[choice] = None
    return list(chosen)


def listed(names: Sequence[str]) -> str:
    """Some names for a message, or the first few of many."""
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(map(repr, names[:_MOST_LISTED])) + more


def _with_ending(name: str, names: Collection[str]) -> list[str]:
    """The names whose last parts are `name`. Slashes and points separate the parts."""
    ending = _without_case(name).lstrip("/")
    endings = ("/" + ending, "." + ending)
    whole = [other for other in names if _without_case(other) == ending]
    return whole or [other for other in names if _without_case(other).endswith(endings)]


def _fitting(pattern: str, names: Collection[str]) -> list[str]:
    plain = _without_case(pattern).lstrip("/").replace("[", "[[]")  # Units come in brackets.
    return [name for name in names if fnmatch.fnmatchcase(_without_case(name).lstrip("/"), plain)]


def _without_case(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _without_separators(text: str) -> str:
    """Also without the signs that some loggers put first, as in `- arm` and `%time`."""
    return re.sub(r"^[-#%]+(?=\s*[^\W\d])|[\s_']", "", _without_case(text))


# Nested values as flat columns. JSON, Arrow, messages and MATLAB each say what the members of a
# value are, and `leaves` does the rest.

MAX_ITEMS = 64
"""The items of a longer array, such as an image or a scan, are not signals unless named."""

FieldPath = tuple[str | int, ...]
"""The way to a value: names of fields, and places in arrays counted from 0."""

Members = Iterable[tuple[str | int, Any]] | None
"""The fields of a value by name, or its items by place. None if it is not nested."""

_MAX_DEPTH = 32
_PLAIN = frozenset({float, int, bool, str, type(None)})


def json_members(value: Any) -> Members:
    """The members of a dictionary or a list."""
    if isinstance(value, dict):
        return zip(map(str, value), value.values(), strict=True)
    return enumerate(value) if isinstance(value, list) else None


def leaves(
    value: Any, members: Callable[[Any], Members] = json_members, path: FieldPath = ()
) -> dict[FieldPath, Any]:
    """Each value that is not nested, by its path."""
    if len(path) > _MAX_DEPTH or (inner := members(value)) is None:
        return {path: value}
    found = {}
    for step, member in inner:
        if type(member) in _PLAIN:
            found[*path, step] = member
        else:
            found |= leaves(member, members, (*path, step))
    return found


def flattened(value: Any, members: Callable[[Any], Members] = json_members) -> dict[str, Any]:
    """Each value that is not nested, by its name.

    >>> flattened({"t": 0, "imu": {"accel": [0.5, 9.8]}})
    {'t': 0, 'imu.accel.1': 0.5, 'imu.accel.2': 9.8}
    """
    if type(value) is dict and _PLAIN.issuperset(map(type, value.values())):
        return dict(zip(map(str, value), value.values(), strict=True))  # The usual row, quickly.
    return {field_name(path): leaf for path, leaf in leaves(value, members).items()}


@functools.lru_cache(maxsize=2**14)
def field_name(path: FieldPath) -> str:
    """The name of a path. Items count from 1."""
    return ".".join(step if isinstance(step, str) else str(step + 1) for step in path)
