"""Learn Gymnasium's pendulum from random torques, and then swing it up by asking "what if?".

Needs the gymnasium extra.
"""

from collections.abc import Callable
from functools import partial

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

import nexting as nx

Array = NDArray[np.float64]

TARGETS = ["cos", "sin", "speed"]
MOST_TORQUE = 2.0
N_PLANS = 64
PLAN_ROWS = 15


def explore(seed: int, n_episodes: int = 10) -> nx.Predictor:
    """An episode has 200 rows. Each torque is held for 4 of them."""
    world = gym.make("Pendulum-v1")
    rng = np.random.default_rng(seed)
    model = nx.Predictor(TARGETS, path=PLAN_ROWS, controls=["torque"], learner="fast")
    for episode in range(n_episodes):
        state, _ = world.reset(seed=None if episode else seed)
        model.start()
        for torque in rng.uniform(-MOST_TORQUE, MOST_TORQUE, 50).repeat(4):
            model.step({**dict(zip(TARGETS, state, strict=True)), "torque": torque})
            state, *_ = world.step([torque])
    return model


def best_plan(what_if: Callable[[Array], Array], last: Array, rng: np.random.Generator) -> Array:
    """Draw plans round the last best one, some near and some far, and keep the cheapest."""
    spreads = np.linspace(0, 2 * MOST_TORQUE, N_PLANS)[:, None, None]
    noise = rng.normal(size=(N_PLANS, PLAN_ROWS // 3, 1)).repeat(3, axis=1)
    plans = np.clip(np.vstack([last[1:], last[-1:]]) + spreads * noise, -MOST_TORQUE, MOST_TORQUE)
    cos, sin, speed = what_if(plans).T
    costs = (np.arctan2(sin, cos) ** 2 + 0.1 * speed**2).sum(axis=0)
    return np.asarray(plans[costs.argmin()])


def swing_up(model: nx.Predictor, seed: int, *, learn: bool = True) -> float:
    """One episode's return. By default the model goes on learning from what it does."""
    world = gym.make("Pendulum-v1")
    rng = np.random.default_rng(seed)
    state, _ = world.reset(seed=seed)
    model.start()
    plan = np.zeros((PLAN_ROWS, 1))
    total = 0.0
    for _ in range(200):
        row = dict(zip(TARGETS, state, strict=True))
        plan = best_plan(partial(model.what_if, row), plan, rng)
        model.step({**row, "torque": plan[0, 0]}, learn=learn)
        state, reward, *_ = world.step(plan[0])
        total += float(reward)
    return total


if __name__ == "__main__":
    learned = explore(seed=0)
    for episode in range(1, 9):
        print(f"episode {episode}: return {swing_up(learned, seed=episode):.0f}")
