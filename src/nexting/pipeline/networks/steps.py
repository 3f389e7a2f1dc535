"""Where a network's steps come from: a random walk through a world, or a user's file.

Each has the number of its `steps`, its `action_names` and its `observation_names`, which with
`bits` are those of the bits. `family` names the questions that suit it, as `--questions` does.
"""

import hashlib
import os
import re
import reprlib
import unicodedata
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.data.cells import warn_of_similar_labels
from nexting.data.log import Log, ReadingState, naming
from nexting.data.log_warnings import Topic
from nexting.data.names import find_column, listed
from nexting.data.opening import open_log
from nexting.data.options import ReadOptions, Request
from nexting.errors import InputError, unknown
from nexting.networks.questions import QuestionNetwork
from nexting.networks.symbols import BIT, Names, Steps
from nexting.options import declared, flag_name, given
from nexting.pipeline.networks.options import ColumnOptions, WalkOptions
from nexting.pipeline.notes import logger
from nexting.worlds import POMDP, compass, cycle, float_reset, random_walk, read_pomdp, ring
from nexting.worlds.network_scores import (
    AnyNetwork,
    scored_questions,
    with_outcomes,
)
from nexting.worlds.pomdp import LongWalk

MAX_STEPS = 10**9
COMPASS = "compass"  # The name of a world, and of its questions.

_ACTION = ("action", "actions")
_OBSERVATION = ("observation", "observations", "obs")
_MOST_SYMBOLS = 1_000  # In a column.
_REMEMBERED_FILES = 1_000
_SURE_STEPS = 32  # Without a clock, fewer equal steps than this may be a coincidence.
_STEPS = 20_000
_EPISODE_LENGTH = 50  # steps
_WORLDS: dict[str, tuple[Callable[..., POMDP], Callable[[int], str]]] = {
    # Each with the questions that suit its number of states.
    "cycle": (cycle, lambda n: f"chain:{n - 1}"),
    "ring": (ring, lambda n: "tree:3" if n <= 5 else f"lines:{n}"),
    "random-walk": (random_walk, lambda n: "tree:4" if n <= 7 else f"lines:{n}"),
    "float-reset": (float_reset, lambda n: "tree:3"),
    COMPASS: (compass, lambda n: COMPASS),
}
_SIZED = re.compile(r"(?:(\d{1,9})-)?([a-z-]+?)(?:[-:]?(\d{1,9}))?")  # 8-ring, ring:8 or ring8.


class Walk:
    """Random actions, scored against the exact answers from the belief."""

    bits = False

    def __init__(self, options: WalkOptions, earlier: Section) -> None:
        name = str(options.world)
        world, self.family = _world(name)
        if world.n_observations < 2:
            raise InputError(f"{name} has only one observation, so there is nothing to predict")
        steps = _STEPS if options.steps is None else options.steps
        self.steps = checks.whole_number("--steps", steps, 1, MAX_STEPS)
        self.action_names = world.action_names
        self.observation_names = world.observation_names
        self._name = name
        self._digest = zlib.crc32(b"".join(table.tobytes() for table in world._dynamics))
        self.course = LongWalk(world, 0, _EPISODE_LENGTH if _has_absorbing_state(world) else None)
        if "world" in earlier:
            self._resume(earlier)
        self._choose(options.seed, options.episode_length)
        logger.info("world: %s, with %d states", name, world.n_states)
        if self.course.episode_length:
            logger.info("episodes: %s steps each", f"{self.course.episode_length:,}")

    def blocks(self, questions: QuestionNetwork, max_block: int) -> Iterator[tuple[Steps, Floats]]:
        """All its steps, once, with the true answers after each."""
        for taken, truth in self.course.blocks(questions, self.steps, max_block):
            yield questions._steps(taken.actions, taken.observations, taken.starts), truth

    def state(self, n_learned: int) -> State:
        """The world, and the place in its walk."""
        return vars(self.course) | {"world": self._name, "digest": self._digest}

    def _resume(self, earlier: Section) -> None:
        course = self.course
        n_states = course.world.n_states
        if earlier.integer("digest") != self._digest:
            raise InputError(
                f"the network was saved on the world {earlier.value('world', str)!r}, and "
                f"{self._name!r} differs from it; give that one, or leave out --resume"
            )
        length = earlier.integer("episode_length", 1) if "episode_length" in earlier else None
        course.episode_length = length
        course.seed = earlier.integer("seed")
        course.steps = earlier.integer("steps")
        course.state = earlier.integer("state", 0, n_states - 1)
        course.belief = earlier.array("belief", (n_states,), low=0, high=1)

    def _choose(self, seed: int | None, length: int | None) -> None:
        """Another seed or length than was saved begins another walk."""
        old = self.course
        seed = old.seed if seed is None else checks.whole_number("--seed", seed, 0, 2**62)
        if length is not None:
            checks.whole_number("--episode-length", length, 1, 2**62)
        if (seed, length or old.episode_length) != (old.seed, old.episode_length):
            self.course = LongWalk(old.world, seed, length or old.episode_length)


def _world(name: str) -> tuple[POMDP, str | None]:
    sized = _SIZED.fullmatch(name.lower().replace("_", "-"))
    if sized and sized[2] in _WORLDS:
        make, family = _WORLDS[sized[2]]
        world = make(int(size)) if (size := sized[1] or sized[3]) else make()
        return world, family(world.n_states)
    if os.path.exists(name) or "." in name or os.sep in name:  # noqa: PTH110 (this never raises)
        return read_pomdp(name), None
    raise unknown("world", name, _WORLDS)


def _has_absorbing_state(world: POMDP) -> bool:
    """Whether there is a state that no action leaves."""
    staying = np.diagonal(world._dynamics.transitions, axis1=1, axis2=2)
    return world.n_states > 1 and bool((staying == 1).all(axis=0).any())


class SymbolColumn:
    """Numbers a column's labels as they come, or refuses any that `known` lacks."""

    def __init__(self, name: str, known: Names | None) -> None:
        self.name = name
        self._fixed = known is not None
        self._codes = {name: code for code, name in enumerate(known or ())}
        self._blocks: list[Ints] = []

    def add(self, labels: NDArray[np.object_], lines: Ints) -> None:
        """Take a block's labels, none of them blank."""
        places, spellings = pd.factorize(labels)
        kinds = [unicodedata.normalize("NFC", label) for label in spellings]
        for place, label in enumerate(kinds):
            if label not in self._codes:
                if self._fixed or len(self._codes) == _MOST_SYMBOLS:
                    raise self._refusal(label, lines[np.argmax(places == place)])
                self._codes[label] = len(self._codes)
        self._blocks.append(np.array([self._codes[label] for label in kinds], np.int64)[places])

    def finish(self) -> tuple[Names, Ints]:
        """The names in an order that does not depend on the rows', and each row's number."""
        names = tuple(self._codes)
        if not self._fixed:
            names = tuple(sorted(names, key=_numerals_by_size))
            warn_of_similar_labels(names, self.name)
        order = np.array([names.index(name) for name in self._codes], np.int64)
        return names, order[np.concatenate(self._blocks)]

    def _refusal(self, label: str, line: int) -> InputError:
        found = f"line {line}: {self.name!r} is {reprlib.repr(label)}"
        if self._fixed:
            return InputError(f"{found}; the network knows only {reprlib.repr(list(self._codes))}")
        return InputError(
            f"{found}, past the limit of {_MOST_SYMBOLS:,} different labels; put measurements into "
            "bands first, or use nexting predict"
        )


def _numerals_by_size(name: str) -> tuple[int, str]:
    return len(name) if name.isdecimal() else 0, name


class StepFile:
    """All the steps of a file. Its labels decide a network's size.

    A row with a blank action or observation is left out. An episode opens after it, where the
    episode column changes, and after a long gap in time.

    Args:
        known: Questions that already name the actions and symbols that the file may have.
    """

    family: str | None = None

    def __init__(
        self,
        path: str,
        action: str | None,
        observations: Sequence[str],
        options: ReadOptions,
        known: QuestionNetwork | None,
        earlier: Section,
    ) -> None:
        decided = ReadingState.restore(earlier.section("reading")) if "reading" in earlier else None
        if decided:
            action, observations = _saved_columns(earlier, action, observations)
        named = (*observations, *filter(None, [action]))
        usual = _ACTION * (not action and not decided) + _OBSERVATION * (not observations)
        request = Request(labels=named, optional_labels=usual)
        with open_log(path, options, request, decided, as_file=True) as log:
            with naming(path):
                self._choose_columns(log, action, observations, usual, known)
            self._read(log, log.schema.missing, path)
            self._reading = log.reading
        # How many steps of each earlier file were learned, and their digest. The latest is last.
        self._learned = [
            {"steps": file.integer("steps"), "digest": file.value("digest", str)}
            for file in (earlier.sections("learned") if "learned" in earlier else [])
        ]
        self._first = 0

    def count_learned(self) -> int:
        """How many steps it begins with that were learned from an earlier file.

        Only whole earlier files count, because a world's episodes may well be equal.
        """
        digest = hashlib.sha256()
        hashed = n_learned = 0
        for file in sorted(self._learned, key=lambda file: file["steps"]):
            if hashed <= file["steps"] <= len(self._table):
                digest.update(self._table[hashed : file["steps"]].tobytes())
                hashed = file["steps"]
                n_learned = hashed if digest.hexdigest() == file["digest"] else n_learned
        has_clock = np.isfinite(self._table[:n_learned, -1]).any()
        return n_learned if has_clock or not _may_come_again(self._table[:n_learned]) else 0

    def skip(self, n_steps: int) -> None:
        """Leave out the first steps. Those after them go on, if the network stopped there."""
        self._first = n_steps
        self.steps -= n_steps
        self._starts[n_steps : n_steps + 1] |= self._learned[-1] != self._fingerprint(n_steps)

    def blocks(self, questions: QuestionNetwork, max_block: int) -> Iterator[tuple[Steps, Floats]]:
        """All its steps, once, with the true answers after each."""
        steps = Steps(self._actions, self._observations, self._starts, np.ones_like(self._starts))
        return with_outcomes(questions, steps.part(slice(self._first, None)), max_block)

    def state(self, n_learned: int) -> State:
        """How the file was read, and which steps have been learned, with `n_learned` more."""
        replaced = (self._fingerprint(0), self._fingerprint(self._first))
        learned = [file for file in self._learned if file not in replaced]
        return {
            "reading": self._reading.state(),
            "action": self._taken.name if self._taken else None,
            "observations": [column.name for column in self._seen],
            "learned": [*learned[-_REMEMBERED_FILES:], self._fingerprint(self._first + n_learned)],
        }

    def _fingerprint(self, n_steps: int) -> State:
        digest = hashlib.sha256(self._table[:n_steps].tobytes())
        return {"steps": n_steps, "digest": digest.hexdigest()}

    def _choose_columns(
        self,
        log: Log,
        action: str | None,
        observations: Sequence[str],
        usual: Sequence[str],
        known: QuestionNetwork | None,
    ) -> None:
        taken = [log.find(action)] if action else _among(log, [n for n in usual if n in _ACTION])
        seen = [log.find(name) for name in observations] or _among(log, _OBSERVATION)
        if not seen:
            raise InputError("no column is named 'observation'; name one with --observation")
        if len({*taken, *seen}) < len(taken) + len(seen):
            raise InputError(f"a column is named twice among {listed(taken + seen)}")
        if known and not taken and known.n_actions > 1:
            raise InputError("the network needs actions; name their column with --action")
        self.bits = len(seen) > 1 or bool(known and known._bits)
        symbols = BIT if self.bits else known.observation_names if known else None
        self._taken = (
            SymbolColumn(taken[0], known.action_names if known else None) if taken else None
        )
        self._seen = [SymbolColumn(name, symbols) for name in seen]
        self.action_names = known.action_names if known else ("0",)

    def _read(self, log: Log, missing: Sequence[str], path: str) -> None:
        columns = [*self._seen, *filter(None, [self._taken])]
        starts = []
        seconds = []
        for block in log.blocks():
            cells = [block.labels[column.name] for column in columns]
            whole = ~np.logical_or.reduce(np.isin(cells, ["", *missing]))
            blank = block.lines[~whole]
            log.warnings.add_each(Topic.SKIPPED, "a blank, which ends its episode,", blank)
            after_blank = np.append(False, ~whole[:-1])
            starts.append((block.starts | after_blank)[whole])
            seconds.append(np.nan_to_num(block.seconds[whole], nan=np.inf))
            if not whole[-1]:
                log.reading.clock.start()
            with naming(path):
                for column in columns:
                    column.add(block.labels[column.name][whole], block.lines[whole])
        self._starts = np.concatenate(starts)
        self.steps = len(self._starts)
        if not self.steps:
            raise InputError(f"no row of {path} has all of {listed([c.name for c in columns])}")
        self._finish(path)
        self._table = np.column_stack([self._actions, self._observations, np.concatenate(seconds)])

    def _finish(self, path: str) -> None:
        names, codes = zip(*(column.finish() for column in self._seen), strict=True)
        seen = tuple(column.name for column in self._seen)
        self.observation_names = seen if self.bits else names[0]
        self._observations = np.stack(codes, axis=1)
        self._actions = np.zeros_like(codes[0])
        if len(names[0]) < 2:
            raise InputError(f"{seen[0]!r} in {path} is always {names[0][0]!r}: nothing to predict")
        if self._taken:
            self.action_names, self._actions = self._taken.finish()
            logger.info("actions, in %r: %s", self._taken.name, listed(self.action_names))
        else:
            logger.info("actions: none; if the file has some, name their column with --action")
        logger.info("observations, in %s: %s", listed(seen), listed(names[0]))


def _may_come_again(steps: Floats) -> bool:
    """Whether steps are so few, or so periodic, that a stream could well go on with the same."""
    half = len(steps) // 2
    whole = steps.tobytes()
    is_periodic = steps[:half].tobytes() in whole[1:] and steps[half:].tobytes() in whole[:-1]
    return len(steps) < _SURE_STEPS or is_periodic


def _among(log: Log, names: Sequence[str]) -> list[str]:
    """The first of these columns that the file has, if any."""
    for name in names:
        with suppress(InputError):
            return [find_column(name, log.schema.labels)]
    return []


def _saved_columns(
    earlier: Section, action: str | None, observations: Sequence[str]
) -> tuple[str | None, list[str]]:
    """The columns that the network was saved on, unless others are named."""
    taken = earlier.value("action", (str, type(None)))
    seen = [str(name) for name in earlier.value("observations", list)]
    flags = ("action", [action] if action else [], [taken] if taken else [])
    for flag, named, before in (flags, ("observation", observations, seen)):
        if named and [name.casefold() for name in named] != [name.casefold() for name in before]:
            raise InputError(
                f"--{flag} is {listed(named)}, but the network was saved with "
                f"{listed(before) or 'none'}; leave it out"
            )
    return taken, seen


StepSource = Walk | StepFile


def open_steps(
    file: str | None,
    walk: WalkOptions,
    columns: ColumnOptions,
    reading: ReadOptions,
    saved: AnyNetwork | None,
    family: str | None,
) -> StepSource:
    """The source that the options name. An option for the other kind is refused, not ignored."""
    if (file is None) == (walk.world is None):
        raise InputError("give either a FILE or --world NAME; try: nexting network --world ring")
    earlier = Section(saved._source if saved else {}, "the checkpoint's source")
    if file and not file.lower().endswith(".pomdp"):
        _refuse(walk, "--world")
        known = scored_questions(saved) if saved else None
        if not saved and (family or "").lower() == COMPASS:
            known = QuestionNetwork.compass()
        return StepFile(file, columns.action, columns.observation or (), reading, known, earlier)
    _refuse(columns, "a log")
    _refuse(reading, "a log")
    return Walk(replace(walk, world=file or walk.world), earlier)


def _refuse(options: Any, needs: str) -> None:
    for name, value in given(options).items():
        if value != ():
            flag = flag_name(name, declared(options)[name])
            raise InputError(f"{flag} applies only to {needs}; leave it out")
