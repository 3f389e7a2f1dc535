"""Reading a model in Cassandra's POMDP file format: https://www.pomdp.org/code/pomdp-file-spec.html."""

import itertools
import os
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from nexting.arrays import Floats
from nexting.errors import InputError
from nexting.files import PathLike
from nexting.networks.symbols import MAX_SYMBOLS, checked_names
from nexting.worlds.pomdp import POMDP, TOLERANCE
from nexting.worlds.pomdp_rewards import Rewards
from nexting.worlds.pomdp_statements import TABLES, Statement, statements
from nexting.worlds.pomdp_tables import Axis, Table, numbers, split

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
    transitions = Table("T", actions, states, states)
    emissions = Table("O", actions, states, observations)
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
