"""Where a network's steps come from."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Protocol

from nexting.checkpoint import Section, State
from nexting.data.options import ReadOptions
from nexting.errors import InputError
from nexting.networks.questions import QuestionNetwork
from nexting.networks.symbols import Names
from nexting.options import declared, flag_name, given
from nexting.pipeline.networks.options import ColumnOptions, WalkOptions
from nexting.pipeline.networks.step_file import StepFile
from nexting.pipeline.networks.walk import Walk
from nexting.worlds.network_scores import AnyNetwork, StepsWithTruth, scored_questions


class Source(Protocol):
    """A walk through a world, or a file of steps.

    Attributes:
        observation_names: Those of the symbols, or with `bits` of the bits.
        family: The questions that are known to suit it, as `--questions` names them.
    """

    steps: int
    action_names: Names
    observation_names: Names
    bits: bool
    family: str | None

    def blocks(self, questions: QuestionNetwork, max_block: int) -> Iterator[StepsWithTruth]:
        """All its steps, once."""

    def state(self) -> State:
        """What a saved network keeps, so that it resumes after the last step."""


def open_source(
    file: str | None,
    walk: WalkOptions,
    columns: ColumnOptions,
    reading: ReadOptions,
    saved: AnyNetwork | None,
) -> Source:
    """The source that the options name. An option for the other kind is refused, not ignored."""
    if (file is None) == (walk.world is None):
        raise InputError("give either a FILE or --world NAME; try: nexting network --world ring")
    earlier = Section(saved._source if saved else {}, "the checkpoint's source")
    if file and not file.lower().endswith(".pomdp"):
        _refuse(walk, "--world")
        known = scored_questions(saved) if saved else None
        return StepFile(file, columns.action, columns.observation or (), reading, known, earlier)
    _refuse(columns, "a log")
    _refuse(reading, "a log")
    return Walk(replace(walk, world=file or walk.world), earlier)


def _refuse(options: Any, needs: str) -> None:
    for name, value in given(options).items():
        if value != ():
            flag = flag_name(name, declared(options)[name])
            raise InputError(f"{flag} applies only to {needs}; leave it out")
