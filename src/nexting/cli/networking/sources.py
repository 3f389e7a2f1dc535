"""Where a network's steps come from."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from nexting.arrays import Floats
from nexting.checkpoint import Section, State
from nexting.cli.networking.recording import Recording
from nexting.cli.networking.walk import Walk
from nexting.data.options import ReadOptions
from nexting.errors import InputError
from nexting.networks.network import Network
from nexting.networks.questions import QuestionNetwork
from nexting.networks.symbols import Names
from nexting.worlds.network_scores import StepsWithTruth


class Source(Protocol):
    """A walk through a world, or a recording.

    Attributes:
        observation_names: Those of the symbols, or with `bits` of the bits.
        family: The questions that are known to suit it, as `--questions` names them.
    """

    steps: int
    action_names: Names
    observation_names: Names
    bits: bool
    family: str | None

    def blocks(self, questions: QuestionNetwork) -> Iterator[StepsWithTruth]:
        """All its steps, once."""

    def exact(self, questions: QuestionNetwork) -> Floats | None:
        """The exact answers after the last step, where they are known."""

    def state(self) -> State:
        """What a saved network keeps, so that it resumes after the last step."""


def open_source(
    file: str | None,
    world: str | None,
    walk: dict[str, int | None],
    action: str | None,
    observations: Sequence[str],
    options: ReadOptions,
    saved: Network | None,
) -> Source:
    """The source that the flags name. A flag for the other kind is refused, not ignored."""
    if (file is None) == (world is None):
        raise InputError("give either a FILE or --world NAME; try: nexting network --world ring")
    earlier = Section(saved._source if saved else {}, "the checkpoint's source")
    if file and not file.lower().endswith(".pomdp"):
        _refuse(walk, "--world")
        return Recording(file, action, observations, options, saved, earlier)
    _refuse({"action": action, "observation": observations or None, **vars(options)}, "a log")
    return Walk(file or world or "", earlier, **walk)


def _refuse(flags: dict[str, object] | dict[str, int | None], needs: str) -> None:
    for name, value in flags.items():
        if value not in (None, ()):
            raise InputError(f"--{name.replace('_', '-')} applies only to {needs}; leave it out")
