"""The recent steps that a search learns from."""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Ints
from nexting.checkpoint import Section, State

# What is known of the hidden state just before a step.
STARTS_EPISODE = 0  # It is drawn from the start distribution.
AFTER_GAP = 1  # Nothing: the step before was dropped, or was taken without learning.
CONTINUES = 2  # It is the state that the step before reached.


class Window(NamedTuple):
    """Consecutive steps, oldest first. Each field has shape `(T,)`.

    Attributes:
        actions: The action taken.
        observations: The symbol that it produced.
        links: `STARTS_EPISODE`, `AFTER_GAP` or `CONTINUES`. The first is never `CONTINUES`.
    """

    actions: Ints
    observations: Ints
    links: Ints

    @property
    def n_steps(self) -> int:
        """How many steps it holds."""
        return len(self.actions)

    def part(self, first: int, stop: int | None = None) -> "Window":
        """A copy of the steps from `first` up to `stop`."""
        part = Window._make(column[first:stop].copy() for column in self)
        part.links[:1] = np.minimum(part.links[:1], AFTER_GAP)
        return part

    @classmethod
    def from_state(cls, state: Section, n_actions: int, n_observations: int) -> "Window":
        """The steps in a checkpoint, if a kernel can safely follow them."""
        actions = state.array("actions", (None,), np.int64, low=0, high=n_actions - 1)
        shape = actions.shape
        observations = state.array("observations", shape, np.int64, low=0, high=n_observations - 1)
        links = state.array("links", shape, np.int64, low=0, high=CONTINUES)
        return cls(actions, observations, links).part(0)


class Buffer:
    """A ring of the latest steps. Steps are numbered from 0, in the order added.

    Attributes:
        capacity: The most steps that it holds.
        n_added: How many steps have ever been added.
        first_valid: The number of the first step since the world last changed.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.n_added = 0
        self.first_valid = 0
        self._ring = np.zeros((len(Window._fields), capacity), np.int64)

    @property
    def oldest(self) -> int:
        """The number of the oldest step that it holds."""
        return max(self.first_valid, self.n_added - self.capacity)

    def add(self, steps: Window) -> None:
        """Add steps, in place of the oldest."""
        n_added = self.n_added + steps.n_steps
        slots = np.arange(self.n_added, n_added)[-self.capacity :] % self.capacity
        self._ring[:, slots] = np.array(steps)[:, -self.capacity :]
        self.n_added = n_added

    def window(self) -> Window:
        """A copy of the steps that it holds."""
        in_order = np.roll(self._ring, -(self.oldest % self.capacity), axis=1)
        return Window._make(in_order).part(0, self.n_added - self.oldest)

    def state(self) -> State:
        """What a checkpoint stores."""
        return {"n_added": self.n_added, "first_valid": self.first_valid, **self.window()._asdict()}

    def load_state(self, state: Section, n_actions: int, n_observations: int) -> None:
        """Fill an empty buffer from a checkpoint."""
        steps = Window.from_state(state, n_actions, n_observations)
        self.n_added = state.integer("n_added", steps.n_steps) - steps.n_steps
        self.first_valid = state.integer("first_valid", 0, self.n_added)
        self.add(steps)
