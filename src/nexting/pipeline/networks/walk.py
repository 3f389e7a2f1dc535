"""A random walk through the world that `--world` names."""

import os
import re
import zlib
from collections.abc import Callable, Iterator

import numpy as np

from nexting import checks
from nexting.checkpoint import Section, State
from nexting.errors import InputError, unknown
from nexting.networks.questions import QuestionNetwork
from nexting.pipeline.networks.options import WalkOptions
from nexting.pipeline.notes import logger
from nexting.worlds import POMDP, cycle, float_reset, random_walk, read_pomdp, ring
from nexting.worlds.network_scores import StepsWithTruth
from nexting.worlds.pomdp_long_walk import LongWalk

MAX_STEPS = 10**9

_STEPS = 20_000
_EPISODE_LENGTH = 50  # steps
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

    def blocks(self, questions: QuestionNetwork, max_block: int) -> Iterator[StepsWithTruth]:
        """All its steps, once."""
        for taken, truth in self.course.blocks(questions, self.steps, max_block):
            yield StepsWithTruth(taken.actions, taken.observations[:, None], taken.starts, truth)

    def state(self) -> State:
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
