"""True online Sarsa(λ).

van Seijen and Sutton (2014), "True online TD(λ)". https://proceedings.mlr.press/v32/seijen14.html

The value of the action a in the state x is q(x, a) = wₐ·x. The rows wₐ are laid end to end, and
learned by true online TD(λ). Its features are x in the chosen action's part, and 0 elsewhere.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats
from nexting.checkpoint import Saveable, Section, State
from nexting.errors import InputError
from nexting.features.sparse import Sparse, one_row, without_zeros
from nexting.learners.base import Features
from nexting.learners.true_online import TrueOnlineTD
from nexting.locks import locked

_DRAWS_PER_CHOICE = 2  # One decides whether to explore, and one picks the action.


class TrueOnlineSarsa(Saveable):
    """An agent: true online TD(λ) on a copy of the features for each action.

    `start` and `step` return the action to take. Where the task terminates, call `end`. Where it
    is only cut short, as by a time limit, call `step` as usual and then `start`.

    Args:
        n_features: The length of a state's row of features.
        n_actions: Actions are numbered from 0.
        alpha: The step size. It is not scaled.
        gamma: The discount, γ.
        lam: The trace decay, λ.
        epsilon: The chance of a random action. Otherwise the best is taken, with ties broken at
            random. Assign to it to make it decay.
        seed: The same seed and experience give the same actions.
        initial_weights: One number, one row, or a row for each action. The default is 0.

    Examples:
        >>> agent = TrueOnlineSarsa(1, n_actions=3, alpha=0.5, initial_weights=1)
        >>> for _ in range(20):
        ...     agent.end(reward=float(agent.start([1]) == 2))
        >>> agent.start([1])
        2
    """

    def __init__(
        self,
        n_features: int,
        n_actions: int,
        alpha: float = 0.1,
        gamma: float = 0.97,
        lam: float = 0.9,
        *,
        epsilon: float = 0.0,
        seed: int = 0,
        initial_weights: ArrayLike | None = None,
    ) -> None:
        self._n_features = checks.whole_number("n_features", n_features, 1)
        self._n_actions = checks.whole_number("n_actions", n_actions, 1)
        self.epsilon = epsilon
        self._seed = checks.whole_number("seed", seed)
        self._n_choices = 0
        self._random = np.random.Generator(np.random.PCG64(self._seed))
        self._td = TrueOnlineTD(
            self._n_features * self._n_actions,
            alpha=checks.number("alpha", alpha),
            gamma=checks.number("gamma", gamma),
            lam=checks.number("lam", lam),
        )
        if initial_weights is not None:
            self._set_weights("initial_weights", initial_weights)

    @locked
    def start(self, x: Features) -> int:
        """Start an episode in the state `x`, and return the first action."""
        action, chosen = self._choose(x)
        self._td.start(chosen)
        return action

    @locked
    def step(self, x: Features, reward: float, *, learn: bool = True) -> int:
        """Choose the action to take in `x`, learn from the last one, and return the choice."""
        reward = checks.number("reward", reward)
        learn = checks.flag("learn", learn)
        action, chosen = self._choose(x)
        self._td.step(chosen, reward, learn=learn)
        return action

    @locked
    def end(self, reward: float, *, learn: bool = True) -> None:
        """Learn from the last action, which led to a terminal state."""
        self._td.end(checks.number("reward", reward), learn=checks.flag("learn", learn))

    def predict(self, x: Features) -> Floats:
        """Each action's value in the state `x`. Nothing changes."""
        values: Floats = self._td.predict(self._for_each_action(x))
        return values

    @property
    def epsilon(self) -> float:
        """The chance of a random action."""
        return self._epsilon

    @epsilon.setter
    def epsilon(self, epsilon: float) -> None:
        self._epsilon = checks.number("epsilon", epsilon, 0, 1)

    @property
    def weights(self) -> Floats:
        """A read-only copy, `(n_actions, n_features)`. Assigning ends the episode."""
        return self._td.weights.reshape(self._n_actions, self._n_features)

    @weights.setter
    def weights(self, weights: ArrayLike) -> None:
        self._set_weights("weights", weights)

    @property
    def td_error(self) -> float:
        """The last TD error, δ."""
        return float(self._td.td_error)

    @locked
    def _set_weights(self, name: str, weights: ArrayLike) -> None:
        self._td.weights = checks.table(name, weights, self._n_actions, self._n_features).ravel()

    def _for_each_action(self, x: Features) -> Sparse:
        """A block whose row a holds the features of the state `x` and the action a."""
        row = without_zeros(one_row("x", x, self._n_features))
        offsets = np.arange(0, self._td.n_features, self._n_features)
        values = np.tile(row.values, (self._n_actions, 1)) if len(row.values) else None
        return Sparse._unchecked(row.indices + offsets[:, None], values)

    def _choose(self, x: Features) -> tuple[int, Sparse]:
        """An ε-greedy action, and its features."""
        self._td._refuse_if_failed()
        features = self._for_each_action(x)
        values = self._td.predict(features).tolist()
        explore_draw, action_draw = self._random.random(_DRAWS_PER_CHOICE).tolist()
        self._n_choices += 1
        least = -np.inf if explore_draw < self._epsilon else max(values)
        # "Not below" keeps the list from being empty if a value is NaN.
        candidates = [action for action, value in enumerate(values) if not value < least]
        action = candidates[int(action_draw * len(candidates))]
        return action, features[action]

    def _state(self) -> State:
        return {
            "n_features": self._n_features,
            "n_actions": self._n_actions,
            "epsilon": self._epsilon,
            "seed": self._seed,
            "n_choices": self._n_choices,
            "learner": self._td._state(),
        }

    @classmethod
    def _restore(cls, state: Section) -> Self:
        td = TrueOnlineTD._restore(state.section("learner"))
        n_features = state.integer("n_features", 1)
        n_actions = state.integer("n_actions", 1)
        if td.weights.shape != (n_features * n_actions,):
            raise InputError("its weights do not fit its features and actions")
        agent = cls(n_features, n_actions, epsilon=state.value("epsilon"), seed=state.value("seed"))
        agent._td = td
        agent._n_choices = state.integer("n_choices")
        draws = np.random.PCG64(agent._seed).advance(_DRAWS_PER_CHOICE * agent._n_choices)
        agent._random = np.random.Generator(draws)
        return agent
