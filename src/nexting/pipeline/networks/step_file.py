"""A user's file of actions and observations."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from nexting.checkpoint import Section, State
from nexting.data.log import Log, ReadingState, naming
from nexting.data.log_warnings import Topic
from nexting.data.names import find_column, listed
from nexting.data.opening import open_as_file
from nexting.data.options import ReadOptions, Request
from nexting.errors import InputError
from nexting.networks.questions import QuestionNetwork
from nexting.networks.symbols import BIT
from nexting.pipeline.networks.labels import Labels
from nexting.pipeline.notes import logger
from nexting.worlds.network_scores import StepsWithTruth, with_outcomes

_ACTION = ("action", "actions")
_OBSERVATION = ("observation", "observations", "obs")


class StepFile:
    """All the steps of a file, at a few bytes each. Its labels decide a network's size.

    A row with a blank action or observation is left out. An episode opens after it, where the
    episode column changes, and after a long gap in time.

    Args:
        known: The scored questions of a saved network, whose labels the file must have.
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
        decided = _earlier_reading(earlier)
        if decided:
            action, observations = _saved_columns(earlier, action, observations)
        named = (*observations, *filter(None, [action]))
        usual = _ACTION * (not action and not decided) + _OBSERVATION * (not observations)
        request = Request(labels=named, optional_labels=usual)
        with open_as_file(path, options, request, decided) as log:
            with naming(path):
                self._choose_columns(log, action, observations, usual, known)
            self._read(log, log.schema.missing, path)
            self._reading = log.reading

    def blocks(self, questions: QuestionNetwork, max_block: int) -> Iterator[StepsWithTruth]:
        """All its steps, once."""
        return with_outcomes(questions, self._actions, self._observations, self._starts, max_block)

    def state(self) -> State:
        """How the file was read, and whether the next row goes on from its last."""
        seen = [labels.column for labels in self._seen]
        action = self._taken.column if self._taken else None
        return {"reading": self._reading.state(), "action": action, "observations": seen}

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
            raise InputError("the saved network needs actions; name their column with --action")
        self.bits = len(seen) > 1 or bool(known and known._bits)
        symbols = BIT if self.bits else known.observation_names if known else None
        self._taken = Labels(taken[0], known.action_names if known else None) if taken else None
        self._seen = [Labels(name, symbols) for name in seen]
        self.action_names = known.action_names if known else ("0",)

    def _read(self, log: Log, missing: Sequence[str], path: str) -> None:
        columns = [*self._seen, *filter(None, [self._taken])]
        starts = []
        for block in log.blocks():
            cells = [block.labels[labels.column] for labels in columns]
            whole = ~np.logical_or.reduce(np.isin(cells, ["", *missing]))
            blank = block.lines[~whole]
            log.warnings.add_each(Topic.SKIPPED, "a blank, which ends its episode,", blank)
            after_blank = np.append(False, ~whole[:-1])
            starts.append((block.starts | after_blank)[whole])
            if not whole[-1]:
                log.reading.clock.start()
            with naming(path):
                for labels in columns:
                    labels.add(block.labels[labels.column][whole], block.lines[whole])
        self._starts = np.concatenate(starts)
        self.steps = len(self._starts)
        if not self.steps:
            raise InputError(f"no row of {path} has all of {listed([c.column for c in columns])}")
        self._finish(path)

    def _finish(self, path: str) -> None:
        names, codes = zip(*(labels.finish() for labels in self._seen), strict=True)
        seen = tuple(labels.column for labels in self._seen)
        self.observation_names = seen if self.bits else names[0]
        self._observations = np.stack(codes, axis=1)
        self._actions = np.zeros_like(codes[0])
        if len(names[0]) < 2:
            raise InputError(f"{seen[0]!r} in {path} is always {names[0][0]!r}: nothing to predict")
        if self._taken:
            self.action_names, self._actions = self._taken.finish()
            logger.info("actions, in %r: %s", self._taken.column, listed(self.action_names))
        else:
            logger.info("actions: none; if the file has some, name their column with --action")
        logger.info("observations, in %s: %s", listed(seen), listed(names[0]))


def _among(log: Log, names: Sequence[str]) -> list[str]:
    """The first of these columns that the file has, if any."""
    for name in names:
        with suppress(InputError):
            return [find_column(name, log.schema.labels)]
    return []


def _earlier_reading(source: Section) -> ReadingState | None:
    """How the file was read on which a network was saved, if it was saved on one."""
    if "reading" in source:
        return ReadingState.restore(source.section("reading"))
    if "log" in source:  # Format 1.
        log = source.section("log")
        return ReadingState.from_format_1(log.section("roles"), source.section("timeline"), log)
    return None


def _saved_columns(
    earlier: Section, action: str | None, observations: Sequence[str]
) -> tuple[str | None, list[str]]:
    """The columns that the network was saved on, unless others are named."""
    taken = earlier.value("action", (str, type(None)))
    seen = [str(name) for name in earlier.value("observations", list)]
    flags = ("action", [action] if action else [], [taken] if taken else [])
    for flag, given, before in (flags, ("observation", observations, seen)):
        if given and [name.casefold() for name in given] != [name.casefold() for name in before]:
            raise InputError(
                f"--{flag} is {listed(given)}, but the network was saved with "
                f"{listed(before) or 'none'}; leave it out"
            )
    return taken, seen
