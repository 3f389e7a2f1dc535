"""A POMDP as a Gymnasium environment. This module needs the gymnasium extra."""

from typing import Any

import gymnasium

from nexting.networks.symbols import Names, symbols
from nexting.worlds.pomdp import Dynamics, Rewards, draw_outcome, draw_step


class POMDPEnv(gymnasium.Env[int, int]):
    """See `POMDP.env`."""

    def __init__(
        self, dynamics: Dynamics, rewards: Rewards, action_names: Names, episode_length: int | None
    ) -> None:
        self.action_space = gymnasium.spaces.Discrete(len(action_names))  # type: ignore[assignment]
        self.observation_space = gymnasium.spaces.Discrete(dynamics.emissions.shape[-1])  # type: ignore[assignment]
        self._dynamics = dynamics
        self._rewards = rewards
        self._action_names = action_names
        self._episode_length = episode_length
        self._state: int | None = None
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Draw a start state. Nothing is observed before an action, so the observation is 0."""
        super().reset(seed=seed)
        self._state = draw_outcome(self._dynamics.start, self.np_random.random())
        self._steps = 0
        return 0, {"state": self._state}

    def step(self, action: int | str) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Take an action, by number or name."""
        if self._state is None:
            raise gymnasium.error.ResetNeeded("call reset() before the first step")
        taken = int(symbols("action", action, self._action_names, ()))
        left = self._state
        self._state, observation = draw_step(self._dynamics, left, taken, self.np_random.random(2))
        self._steps += 1
        reward = self._rewards(taken, left, self._state, observation)
        truncated = self._episode_length is not None and self._steps >= self._episode_length
        return observation, reward, False, truncated, {"state": self._state}
