"""Experience of any length, a block at a time, with the exact answers beside it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from nexting.arrays import Floats
from nexting.networks.questions import Questions
from nexting.worlds.pomdp import POMDP
from nexting.worlds.pomdp_walk import Experience, follow, walk

_BLOCK_NUMBERS = 2**16  # A block's answers stay in the processor's cache.


@dataclass
class Course:
    """The walk that `world.sample` takes with a seed, and how far along it we are."""

    world: POMDP
    seed: int
    episode_length: int | None = None
    steps: int = 0
    state: int = 0
    belief: Floats = field(default_factory=lambda: np.empty(0))

    def blocks(self, questions: Questions, steps: int) -> Iterator[tuple[Experience, Floats]]:
        """The next steps, each with the exact answers from the belief after it."""
        dynamics, answers = self.world._dynamics, self.world.answers(questions)
        end, length = self.steps + steps, 1 + _BLOCK_NUMBERS // max(answers.shape)
        while self.steps < end:
            block = range(self.steps, min(self.steps + length, end))
            taken = walk(dynamics, self.seed, block, self.episode_length, self.state)
            belief = self.belief if self.steps else dynamics.start
            beliefs = follow(dynamics, belief, taken.actions, taken.observations, taken.starts)
            self.steps, self.state, self.belief = block.stop, int(taken.states[-1]), beliefs[-1]
            # Not `@`: BLAS would start threads of its own inside a study's workers.
            yield taken, np.einsum("ts,sq->tq", beliefs, answers)
