"""True online Sarsa(λ) drives Gymnasium's Mountain Car up the hill. Needs the gymnasium extra."""

import gymnasium as gym
import numpy as np

import nexting as nx


def train(seed: int, n_episodes: int = 500) -> list[float]:
    """Each episode's return. Values start at 0, above any real return, which makes it explore."""
    world = gym.make("MountainCar-v0")
    tiles = nx.TileCoder([(-1.2, 0.6), (-0.07, 0.07)], tiles=8, tilings=8, bias=False)
    agent = nx.TrueOnlineSarsa(tiles.n_features, 3, alpha=0.5 / 8, gamma=1, lam=0.9, seed=seed)
    returns = []
    for episode in range(n_episodes):
        state, _ = world.reset(seed=None if episode else seed)
        action, total = agent.start(tiles(state)), 0.0
        terminated = truncated = False
        while not (terminated or truncated):
            state, reward, terminated, truncated, _ = world.step(action)
            total += float(reward)
            if terminated:
                agent.end(float(reward))
            else:  # Also at the time limit, where the future is cut off but is not worth 0.
                action = agent.step(tiles(state), float(reward))
        returns.append(total)
    return returns


if __name__ == "__main__":
    for hundred, mean in enumerate(np.reshape(train(seed=0), (-1, 100)).mean(axis=1)):
        print(f"episodes {100 * hundred + 1} to {100 * hundred + 100}: mean return {mean:.0f}")
