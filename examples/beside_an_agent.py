"""While an agent learns Mountain Car, one bank learns what each action would do if it were kept.

There are 18 predictions: position and velocity, at 3 horizons, under each of 3 actions. The agent
never follows those policies for long, so they are learned off-policy. Needs the gymnasium extra.
"""

import itertools
from typing import Any

import gymnasium as gym
import numpy as np

import nexting as nx

EPSILON, N_ACTIONS = 0.3, 3
KEPT, SIGNAL, HORIZON = np.array([*itertools.product(range(N_ACTIONS), range(2), (2, 4, 8))]).T
GAMMA = 1 - 1 / HORIZON
TILES = nx.TileCoder([(-1.2, 0.6), (-0.07, 0.07)], tiles=8, tilings=8, bias=False)


def learn(n_steps: int = 60_000) -> nx.TDRC:
    """Act, and from the same steps learn how far each signal would move."""
    world = gym.make("MountainCar-v0")
    agent = nx.TrueOnlineSarsa(TILES.n_features, N_ACTIONS, alpha=0.5 / 8, gamma=1, epsilon=EPSILON)
    bank = nx.TDRC(TILES.n_features, alpha=0.02 / 8, gamma=GAMMA, lam=0, independent=True)
    state, _ = world.reset(seed=0)
    over = True
    for _ in range(n_steps):
        if over:
            state, _ = world.reset()
            values, action = agent.predict(TILES(state)), agent.start(TILES(state))
            bank.start(TILES(state))
        best = values == values.max()
        chance = EPSILON / N_ACTIONS + (1 - EPSILON) * best[action] / best.sum()
        reached, reward, terminated, truncated, _ = world.step(action)
        x, over = TILES(reached), terminated or truncated
        bank.step(x, (reached - state)[SIGNAL], rho=(action == KEPT) / chance)
        if terminated:
            agent.end(float(reward))
        else:
            values, action = agent.predict(x), agent.step(x, float(reward))
        state = reached
    return bank


def true_moves(state: Any) -> list[float]:
    """What the bank should say in a state, found by really keeping each action."""
    car: Any = gym.make("MountainCar-v0").unwrapped
    paths = []
    for action in range(N_ACTIONS):
        car.state = state
        paths.append(np.diff([state, *(car.step(action)[0] for _ in range(60))], axis=0))
    questions = zip(KEPT, SIGNAL, GAMMA, strict=True)
    return [gamma ** np.arange(60) @ paths[kept][:, signal] for kept, signal, gamma in questions]


if __name__ == "__main__":
    at_rest = np.array([-0.5, 0.0])
    print(
        "From rest in the valley, the move to come:\nkeeping  signal    horizon  learned     true"
    )
    for k, pair in enumerate(
        zip(learn().predict(TILES(at_rest)), true_moves(at_rest), strict=True)
    ):
        action, signal = ("left", "coast", "right")[KEPT[k]], ("position", "velocity")[SIGNAL[k]]
        print(f"{action:<9}{signal:<10}{HORIZON[k]:>7}{pair[0]:>9.4f}{pair[1]:>9.4f}")
