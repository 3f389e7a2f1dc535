"""An agent in a maze whose squares look alike. Needs the gymnasium extra.

The agent sees only the walls around it. A `DiscoveringNetwork` first watches it wander, and finds
questions that tell the squares apart. `TrueOnlineSarsa` then learns to act on their answers.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

import nexting as nx

# The maze of McCallum (1993), "Overcoming incomplete perception with utile distinction memory".
MAZE = """\
#######
#.....#
#.#.#.#
#.#C#.#
#######""".splitlines()
MOVES = {"north": (-1, 0), "south": (1, 0), "east": (0, 1), "west": (0, -1)}
EPISODE_LENGTH = 50

Row = NDArray[np.float64]
Features = Callable[[int | None, int], Row]
"""From the last action and observation. The action is None when an episode opens."""


def cheese_maze() -> nx.worlds.POMDP:
    """The agent starts on any empty square. Once at the cheese it stays, and earns 1 a step."""
    squares = [(y, x) for y, line in enumerate(MAZE) for x, mark in enumerate(line) if mark != "#"]
    at_cheese = np.array([MAZE[y][x] == "C" for y, x in squares])
    transitions = np.zeros((len(MOVES), len(squares), len(squares)))
    views = []
    for state, (y, x) in enumerate(squares):
        exits = []
        for action, (name, (down, right)) in enumerate(MOVES.items()):
            target = (y + down, x + right)
            is_open = target in squares and not at_cheese[state]
            transitions[action, state, squares.index(target) if is_open else state] = 1
            if is_open:
                exits.append(name)
        views.append("cheese" if at_cheese[state] else "open " + "+".join(exits))
    names = sorted(set(views))
    return nx.worlds.POMDP(
        transitions,
        [np.eye(len(names))[[names.index(view) for view in views]]] * len(MOVES),
        start=~at_cheese / np.count_nonzero(~at_cheese),
        action_names=list(MOVES),
        observation_names=names,
        rewards=np.broadcast_to(at_cheese, transitions.shape),
    )


def explore(world: nx.worlds.POMDP, seed: int, steps: int = 4_000) -> nx.DiscoveringNetwork:
    """A network that has watched random actions."""
    network = nx.DiscoveringNetwork(
        world.n_actions,
        world.n_observations,
        seed,
        action_names=world.action_names,
        observation_names=world.observation_names,
    )
    walk = world.sample(steps, seed=seed, episode_length=EPISODE_LENGTH)
    network.run(walk.actions, walk.observations, starts=walk.starts)
    return network


def on_answers(network: nx.DiscoveringNetwork) -> Features:
    """The answers, and a constant. The network is frozen, so its questions stay the same."""

    def features(action: int | None, observation: int) -> Row:
        if action is None:
            network.start()
        else:
            network.step(action, observation, learn=False)
        return np.append(network.answers, 1.0)

    return features


def on_observation(world: nx.worlds.POMDP) -> Features:
    """One feature for each observation, and one for the start of an episode."""
    rows = np.eye(world.n_observations + 1)
    return lambda action, observation: rows[-1 if action is None else observation]


def train(world: nx.worlds.POMDP, features: Features, seed: int, n_episodes: int = 300) -> float:
    """The mean reward for an episode, over the last third of them."""
    env = world.env(episode_length=EPISODE_LENGTH)
    n_features = len(features(None, 0))
    agent = nx.TrueOnlineSarsa(
        n_features, world.n_actions, alpha=0.05, gamma=0.9, lam=0.8, epsilon=0.1, seed=seed
    )
    totals = np.zeros(n_episodes)
    for episode in range(n_episodes):
        observation, _ = env.reset(seed=None if episode else seed)
        action = agent.start(features(None, observation))
        truncated = False
        while not truncated:
            observation, reward, _, truncated, _ = env.step(action)
            totals[episode] += float(reward)
            action = agent.step(features(action, observation), float(reward))
    return float(totals[-n_episodes // 3 :].mean())


if __name__ == "__main__":
    maze = cheese_maze()
    discovered = explore(maze, seed=0)
    assert discovered.questions
    for node in range(len(discovered.questions)):
        print(discovered.questions.describe(node))
    print(f"On the answers, an episode earns {train(maze, on_answers(discovered), 0):.1f}")
    print(f"On the observation alone, it earns {train(maze, on_observation(maze), 0):.1f}")
