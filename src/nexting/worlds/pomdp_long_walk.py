"""A random walk of any length, a block at a time, with the exact answers after each step."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from nexting.arrays import Floats
from nexting.networks.questions import QuestionNetwork
from nexting.worlds.pomdp import POMDP
from nexting.worlds.pomdp_walk import Experience, filter_beliefs, walk

_BLOCK_NUMBERS = 2**16  # A block's answers stay in the processor's cache.


@dataclass
class LongWalk:
    """The walk that `world.sample` takes with a seed, and the position reached in it.

    Attributes:
        steps: How many steps have been taken.
        state: The state after the last of them.
        belief: The belief after the last of them.
    """

    world: POMDP
    seed: int
    episode_length: int | None = None
    steps: int = 0
    state: int = 0
    belief: Floats = field(default_factory=lambda: np.empty(0))

    def blocks(
        self, questions: QuestionNetwork, steps: int, max_block: int = _BLOCK_NUMBERS
    ) -> Iterator[tuple[Experience, Floats]]:
        """The next steps, with the exact answers from the belief after each, `[step, question]`."""
        dynamics = self.world._dynamics
        answers = self.world.answers(questions)
        end = self.steps + steps
        length = min(max_block, 1 + _BLOCK_NUMBERS // max(answers.shape))
        while self.steps < end:
            block = range(self.steps, min(self.steps + length, end))
            taken = walk(dynamics, self.seed, block, self.episode_length, self.state)
            before = self.belief if self.steps else dynamics.start
            beliefs = filter_beliefs(
                dynamics, before, taken.actions, taken.observations, taken.starts
            )
            self.steps = block.stop
            self.state = int(taken.states[-1])
            self.belief = beliefs[-1]
            # Not `@`: BLAS would start threads of its own inside a sweep's workers.
            yield taken, np.einsum("ts,sq->tq", beliefs, answers)
