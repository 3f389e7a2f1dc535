"""The tables of a POMDP file, which later statements overwrite in part."""

import math
import reprlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.errors import InputError
from nexting.networks.symbols import Names
from nexting.worlds.pomdp import TOLERANCE, check_size
from nexting.worlds.pomdp_rewards import Index
from nexting.worlds.pomdp_statements import Statement

_MAX_WRITES = 2**29  # With wildcards, a short file could otherwise take hours to read.


@dataclass(frozen=True)
class Axis:
    """The states, the actions or the observations."""

    what: str
    names: Names

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def indices(self) -> dict[str, int | slice]:
        """What each word stands for: a number, a name or the wildcard."""
        numbers = {str(index): index for index in range(len(self))}
        return {
            **numbers,
            **{name: index for index, name in enumerate(self.names)},
            "*": slice(None),
        }

    def find(self, statement: Statement, at: int) -> int | slice:
        """What one of a statement's words stands for."""
        if (word := statement.words[at]) not in self.indices:
            choices = f"{reprlib.repr(list(self.names))}, a number below {len(self)}, or *"
            raise statement.error(f"unknown {self.what} {reprlib.repr(word)}; give {choices}", at)
        return self.indices[word]


def split(statement: Statement, axes: tuple[Axis, ...]) -> tuple[Index, int, tuple[int, ...]]:
    """Read the fields of a statement such as `T: a : s 0.2 0.8`.

    Returns:
        The index into the table, the position of the first word of the values, and their shape.
        A colon may stand between the last axis and its one value, as in `T: a : s : s : 1.0`.
    """
    words = statement.words
    index: list[int | slice] = []
    at = 0
    for axis in axes:
        if at == len(words):
            raise statement.error(f"{statement.keyword}: lacks its {axis.what}; is it cut off?")
        index.append(axis.find(statement, at))
        if words[at + 1 : at + 2] != [":"]:
            return tuple(index), at + 1, tuple(map(len, axes[len(index) :]))
        at += 2
    if len(words) > at + 1:
        raise statement.error(
            f"{statement.keyword}: takes at most {len(axes)} fields; remove the rest"
        )
    return tuple(index), at, ()


def numbers(statement: Statement, first: int, shape: tuple[int, ...], chances: bool) -> Floats:
    """The words from `first` on, as an array of that shape."""
    values = np.array([_number(word) for word in statement.words[first:]])
    valid = (values >= 0) & (values <= 1 + TOLERANCE) if chances else np.isfinite(values)
    if not valid.all():
        at = first + int(np.argmin(valid))
        need = "a probability from 0 to 1" if chances else "a number"
        raise statement.error(f"{reprlib.repr(statement.words[at])} is not {need}", at)
    if len(values) != (size := math.prod(shape)):
        title = " ".join([f"{statement.keyword}:", *statement.words[:first]])
        advice = "is it cut off?" if len(values) < size else "remove the rest"
        raise statement.error(f"'{title}' has {len(values):,} of {size:,} numbers; {advice}")
    return values.reshape(shape)


class Table:
    """Probabilities along a last axis, with the line that last wrote to each row."""

    def __init__(self, keyword: str, *axes: Axis) -> None:
        shape = tuple(map(len, axes))
        check_size(f"the table {keyword}", math.prod(shape))
        self.keyword = keyword
        self.axes = axes
        self.values = np.zeros(shape)
        self.lines = np.zeros(shape[:-1], np.int64)
        self._writes = 0

    def by_state_left(self) -> "Table":
        """The table `O` as a table `OO`, which says the same for every state left."""
        table = Table("OO", *self.axes[:2], *self.axes[1:])
        table.values[...] = self.values[:, None]
        table.lines[...] = self.lines[:, None]
        return table

    def write(self, statement: Statement, start: Floats) -> None:
        """Carry out a statement in its matrix, row or single-entry form."""
        for_all_left = statement.keyword != self.keyword  # An `O` in the table `OO`.
        axes = (self.axes[0], *self.axes[2:]) if for_all_left else self.axes
        index, first, shape = split(statement, axes)
        if for_all_left:
            index = (index[0], slice(None), *index[1:])
        self._writes += self.values[index].size
        if self._writes > _MAX_WRITES:
            raise statement.error(f"wildcards have written over {_MAX_WRITES:,} numbers; use fewer")
        if (named := _named(statement, first, shape, start)) is not None:
            self.values[index] = named
            self.lines[index] = statement.lines[first]
        else:
            self.values[index] = numbers(statement, first, shape, chances=True)
            lines = statement.lines[first :: shape[-1] if shape else 1]
            self.lines[index[: self.lines.ndim]] = np.reshape(lines, shape[:-1])

    def checked(self, needed: Bools | bool) -> Floats:
        """The values, if all rows sum to 1. A row that is not needed may be empty."""
        sums = self.values.sum(axis=-1)
        for wrong in np.argwhere((abs(sums - 1) > TOLERANCE) & (needed | (sums > 0)))[:1]:
            names = (axis.names[at] for axis, at in zip(self.axes, wrong, strict=False))
            row = f"'{self.keyword}: {' : '.join(names)}'"
            line = self.lines[tuple(wrong)]
            if not line:
                raise InputError(f"no line gives the row {row}; is the file cut off?")
            raise InputError(f"line {line}: {row} sums to {sums[tuple(wrong)]:g}; it must sum to 1")
        self.values[sums == 0, 0] = 1
        return self.values


def _named(
    statement: Statement, first: int, shape: tuple[int, ...], start: Floats
) -> Floats | None:
    """The values that `uniform`, `identity` or `reset` stands for, if it fits the shape."""
    match statement.words[first : first + 2]:
        case ["uniform"] if shape:
            return np.full(shape[-1], 1 / shape[-1])
        case ["identity"] if len(shape) == 2 and shape[0] == shape[1]:
            return np.eye(shape[0])
        case ["reset"] if shape and statement.keyword == "T":
            return start
    return None


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan
