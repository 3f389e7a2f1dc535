"""A random walk through the world that `--world` names."""

import os
import re
import zlib
from collections.abc import Callable, Iterator

import numpy as np

from nexting import checks
from nexting.arrays import Floats
from nexting.checkpoint import Section, State
from nexting.cli.console import tell
from nexting.errors import InputError, unknown
from nexting.networks.questions import QuestionNetwork
from nexting.worlds import POMDP, cycle, float_reset, random_walk, read_pomdp, ring
from nexting.worlds.network_scores import StepsWithTruth
from nexting.worlds.pomdp_long_walk import LongWalk

_STEPS, _EPISODE_LENGTH = 20_000, 50
_WORLDS: dict[str, tuple[Callable[..., POMDP], Callable[[int], str]]] = {
    # Each with the questions that suit its number of states.
    "cycle": (cycle, lambda n: f"chain:{n - 1}"),
    "ring": (ring, lambda n: "tree:3" if n <= 5 else f"lines:{n}"),
    "random-walk": (random_walk, lambda n: "tree:4" if n <= 7 else f"lines:{n}"),
    "float-reset": (float_reset, lambda n: "tree:3"),
}
_SIZED = re.compile(r"(?:(\d{1,9})-)?([a-z-]+?)(?:[-:]?(\d{1,9}))?")  # 8-ring, ring:8 or ring8.


class Walk:
    """Uniformly random actions, scored against the exact answers from the belief."""

    bits = False

    def __init__(
        self,
        name: str,
        earlier: Section,
        steps: int | None,
        seed: int | None,
        episode_length: int | None,
    ) -> None:
        world, self.family = _world(name)
        if world.n_observations < 2:
            raise InputError(f"{name} has only one observation, so there is nothing to predict")
        self.steps = checks.whole_number("--steps", _STEPS if steps is None else steps, 1, 2**53)
        self.action_names, self.observation_names = world.action_names, world.observation_names
        self._name = name
        self._digest = zlib.crc32(b"".join(table.tobytes() for table in world._dynamics))
        self._course = LongWalk(world, 0, _EPISODE_LENGTH if _has_trap(world) else None)
        if "world" in earlier:
            self._resume(earlier)
        self._choose(seed, episode_length)
        tell(f"world: {name}, with {world.n_states} states")
        if self._course.episode_length:
            tell(f"episodes: {self._course.episode_length:,} steps each")

    def blocks(self, questions: QuestionNetwork) -> Iterator[StepsWithTruth]:
        """All its steps, once."""
        for taken, truth in self._course.blocks(questions, self.steps):
            yield StepsWithTruth(taken.actions, taken.observations[:, None], taken.starts, truth)

    def exact(self, questions: QuestionNetwork) -> Floats:
        """The exact answers after the last step."""
        return self._course.belief @ self._course.world.answers(questions)

    def state(self) -> State:
        """The world, and the place in its walk."""
        return vars(self._course) | {"world": self._name, "digest": self._digest}

    def _resume(self, earlier: Section) -> None:
        course, n_states = self._course, self._course.world.n_states
        if earlier.integer("digest") != self._digest:
            raise InputError(
                f"the network was saved on the world {earlier.value('world', str)!r}, and "
                f"{self._name!r} differs from it; give that one, or leave out --resume"
            )
        length = earlier.integer("episode_length", 1) if "episode_length" in earlier else None
        course.seed, course.episode_length = earlier.integer("seed"), length
        course.steps, course.state = (
            earlier.integer("steps"),
            earlier.integer("state", 0, n_states - 1),
        )
        course.belief = earlier.array("belief", (n_states,), low=0, high=1)

    def _choose(self, seed: int | None, length: int | None) -> None:
        """Another seed or length than was saved begins another walk."""
        old = self._course
        seed = old.seed if seed is None else checks.whole_number("--seed", seed, 0, 2**62)
        if length is not None:
            checks.whole_number("--episode-length", length, 1, 2**62)
        if (seed, length or old.episode_length) != (old.seed, old.episode_length):
            self._course = LongWalk(old.world, seed, length or old.episode_length)


def _world(name: str) -> tuple[POMDP, str | None]:
    sized = _SIZED.fullmatch(name.lower().replace("_", "-"))
    if sized and sized[2] in _WORLDS:
        make, family = _WORLDS[sized[2]]
        world = make(int(size)) if (size := sized[1] or sized[3]) else make()
        return world, family(world.n_states)
    if os.path.exists(name) or "." in name or os.sep in name:  # noqa: PTH110 (this never raises)
        return read_pomdp(name), None
    raise unknown("world", name, _WORLDS)


def _has_trap(world: POMDP) -> bool:
    """Whether there is a state that no action leaves."""
    staying = np.diagonal(world._dynamics.transitions, axis1=1, axis2=2)
    return world.n_states > 1 and bool((staying == 1).all(axis=0).any())
