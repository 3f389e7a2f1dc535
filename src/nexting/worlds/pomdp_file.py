"""Reading a model in Cassandra's POMDP file format, in which line breaks mean nothing.

https://www.pomdp.org/code/pomdp-file-spec.html
"""

import itertools
import math
import os
import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.errors import InputError
from nexting.files import PathLike
from nexting.networks.symbols import MAX_SYMBOLS, Names, checked_names
from nexting.worlds.pomdp import POMDP, TOLERANCE, Index, Rewards, check_size

TABLES = ("T", "O", "OO", "R")

_KEYWORDS = ("discount", "values", "states", "actions", "observations", *TABLES)
_STARTS = ("start", "start include", "start exclude")
_WORD = re.compile(r"start\s+(?:in|ex)clude(?=\s*:)|[^\s:]+|:")


@dataclass
class Statement:
    """A keyword and the words after its colon, each with its line."""

    keyword: str
    line: int
    words: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)

    def error(self, message: str, index: int | None = None) -> InputError:
        """An error in the statement as a whole, or in one of its words."""
        return InputError(f"line {self.line if index is None else self.lines[index]}: {message}")


def statements(lines: Iterable[str]) -> Iterator[Statement]:
    """Split before each keyword that a colon follows. A keyword in a table's field is a name.

    >>> [(s.keyword, s.words) for s in statements(["actions: L R  # Two.", "T: R : 0", "1"])]
    [('actions', ['L', 'R']), ('T', ['R', ':', '0', '1'])]
    """
    current = Statement("", 1)
    for number, line in enumerate(lines, 1):
        for word in _WORD.findall(line.partition("#")[0]):
            if word == ":" and (keyword := _keyword(current)):
                current.words.pop()
                following = Statement(keyword, current.lines.pop())
                yield from _finished(current)
                current = following
            else:
                current.words.append(word)
                current.lines.append(number)
        if not current.keyword and len(current.words) > 1:
            break
    yield from _finished(current)


def _keyword(current: Statement) -> str | None:
    """The last word, if a colon after it opens a statement."""
    words = current.words
    if not words:
        return None
    is_field = words[-2] == ":" if len(words) > 1 else current.keyword in TABLES
    if is_field:  # Such as the action R in `T: R : 0`.
        return None
    word = " ".join(words[-1].split())
    return word if word in _KEYWORDS or word in _STARTS else None


def _finished(statement: Statement) -> Iterator[Statement]:
    if statement.keyword:
        yield statement
    elif statement.words:
        raise statement.error(
            f"{reprlib.repr(statement.words[0])} opens no statement; a POMDP file is UTF-8 text "
            "that begins with discount:, values:, states:, actions: and observations:",
            0,
        )


# The tables of a POMDP file, which later statements overwrite in part.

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


class ChanceTable:
    """Probabilities along a last axis, with the line that last wrote to each row."""

    def __init__(self, keyword: str, *axes: Axis) -> None:
        shape = tuple(map(len, axes))
        check_size(f"the table {keyword}", math.prod(shape))
        self.keyword = keyword
        self.axes = axes
        self.values = np.zeros(shape)
        self.lines = np.zeros(shape[:-1], np.int64)
        self._writes = 0

    def by_state_left(self) -> "ChanceTable":
        """The table `O` as a table `OO`, which says the same for every state left."""
        table = ChanceTable("OO", *self.axes[:2], *self.axes[1:])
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


# The file as a whole.

MAX_CHARACTERS = 32_000_000

_REWARD_SIGNS = {"reward": 1, "rewards": 1, "cost": -1, "costs": -1}  # By the word after values:.


def read_pomdp(path: PathLike) -> POMDP:
    """Read a model in Cassandra's POMDP file format.

    It takes the matrix, row and single-entry forms, wildcards, names, `identity`, `uniform`,
    `reset` and every form of `start`. It also takes `OO: action : from : to`, whose observation
    depends on the state left. The rewards are kept for `POMDP.env`; with `values: cost` they are
    negated. The discount is checked, and not kept.

    Raises:
        InputError: A line cannot be read, a row does not sum to 1, or the file is cut off.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"the path is {reprlib.repr(path)}; give a file's path")
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"it is longer than the limit of {MAX_CHARACTERS:,} characters")
        return parse(text)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from error


def parse(text: str) -> POMDP:
    """The model that a file's text describes."""
    preamble, body = _preamble(statements(text.split("\n")))
    states = _axis(preamble, "state")
    actions = _axis(preamble, "action")
    observations = _axis(preamble, "observation")
    start = _start(preamble.get("start"), states)
    sign = _reward_sign(preamble.get("values"))
    transitions = ChanceTable("T", actions, states, states)
    emissions = ChanceTable("O", actions, states, observations)
    rewards = Rewards()
    for statement in body:
        if statement.keyword not in TABLES:
            raise statement.error(f"{statement.keyword}: must come before the tables; move it up")
        if statement.keyword == "OO" and emissions.keyword == "O":
            emissions = emissions.by_state_left()
        if statement.keyword == "R":
            index, first, shape = split(statement, (actions, states, states, observations))
            rewards.write(index, sign * numbers(statement, first, shape, chances=False))
        else:
            table = transitions if statement.keyword == "T" else emissions
            table.write(statement, start)
    chances = transitions.checked(needed=True)
    possible = chances > 0 if emissions.keyword == "OO" else chances.any(axis=1)
    world = POMDP(
        chances,
        emissions.checked(needed=np.asarray(possible)),
        start,
        action_names=actions.names,
        observation_names=observations.names,
    )
    world._rewards = rewards
    return world


def _preamble(file: Iterator[Statement]) -> tuple[dict[str, Statement], Iterable[Statement]]:
    """The statements before the first table, by keyword, and the rest."""
    preamble: dict[str, Statement] = {}
    for statement in file:
        if statement.keyword in TABLES:
            return preamble, itertools.chain([statement], file)
        if (keyword := statement.keyword.split()[0]) in preamble:
            raise statement.error(f"{keyword}: is already on line {preamble[keyword].line}")
        if not statement.words:
            raise statement.error(f"{statement.keyword}: has no value; is it cut off?")
        if ":" in statement.words:
            at = max(0, statement.words.index(":") - 1)
            raise statement.error(f"unknown keyword {reprlib.repr(statement.words[at])}", at)
        if keyword == "discount":
            numbers(statement, 0, (), chances=False)
        preamble[keyword] = statement
    return preamble, ()


def _axis(preamble: dict[str, Statement], what: str) -> Axis:
    if (statement := preamble.get(f"{what}s")) is None:
        raise InputError(f"it has no line '{what}s:' before its tables; is it cut off?")
    words = statement.words
    counted = len(words) == 1 and words[0].isdecimal()
    size = float(words[0]) if counted else len(words)
    if not 1 <= size <= MAX_SYMBOLS:
        raise statement.error(f"there are {size:,.6g} {what}s; give from 1 to {MAX_SYMBOLS:,}")
    for name, times in Counter(words).items():
        if times > 1 or name == "*":
            raise statement.error(f"{reprlib.repr(name)} does not name one {what}; rename it")
    return Axis(what, checked_names(what, None if counted else words, int(size)))


def _start(statement: Statement | None, states: Axis) -> Floats:
    """Probabilities, or equal chances of some states."""
    if statement is None or statement.words == ["uniform"]:
        return np.full(len(states), 1 / len(states))
    words = statement.words
    one_state = len(words) == 1 and words[0] in states.indices
    if statement.keyword == "start" and not one_state and not words[0][0].isalpha():
        start = numbers(statement, 0, (len(states),), chances=True)
        if abs(start.sum() - 1) > TOLERANCE:
            raise statement.error(f"start: sums to {start.sum():g}; it must sum to 1")
        return start
    chosen = np.zeros(len(states), bool)
    for at in range(len(words)):
        chosen[states.find(statement, at)] = True
    chosen ^= statement.keyword == "start exclude"
    if not chosen.any():
        raise statement.error("start exclude: leaves no state to start in")
    return chosen / np.count_nonzero(chosen)


def _reward_sign(statement: Statement | None) -> int:
    word = " ".join(statement.words).lower() if statement else "reward"
    if statement and word not in _REWARD_SIGNS:
        raise statement.error("values: must be reward or cost")
    return _REWARD_SIGNS[word]
