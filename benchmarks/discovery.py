"""`DiscoveringNetwork`: the steps that it needs, what it finds, what an agent gains, and its cost.

python -m benchmarks.discovery [worlds] [change] [control] [cost] [--seeds N] [--first-seed N]
"""

import argparse
import gc
import time
import tracemalloc
from collections import Counter
from collections.abc import Iterable

import numpy as np

import nexting as nx
from benchmarks.discovery_cases import Case, cases, exact_tables, noisy_ring, steps_needed
from examples import cheese_maze
from nexting.arrays import Floats
from nexting.worlds import POMDP

_CHANGE_STEP = 2_000
_DEEP_QUESTIONS = 5  # The depth of the tree that `ask` is tested on.
_TEST_STEPS = 200
_MANY_SEEDS = {"8-ring": 5}  # These worlds get this many times the seeds.


def measure_worlds(seeds: range) -> None:
    """A row for each world."""
    print(
        "| World | Median steps | Worst seed | Questions | `ask` RMSE | Filter RMSE | µs a step |"
    )
    for case in cases():
        n_seeds = len(seeds) * _MANY_SEEDS.get(case.name, 1)
        trials = [_trial(case, seed) for seed in range(seeds.start, seeds.start + n_seeds)]
        steps, found, asked, filtered, cost = zip(*trials, strict=True)
        cells = [case.name, *_median_and_worst(steps), _tally(found)]
        cells += [f"{np.median(asked):.3f}", f"{np.median(filtered):.1g}", f"{np.mean(cost):,.0f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


def _trial(case: Case, seed: int) -> tuple[float, int, float, float, float]:
    """Steps needed, questions found, the two errors on later steps, and microseconds a step."""
    world = case.world(seed)
    walk = world.sample(case.steps + _TEST_STEPS, seed=seed, episode_length=case.episode_length)
    learned = nx.worlds.Experience._make(column[: case.steps] for column in walk)
    network = nx.DiscoveringNetwork(world.n_actions, world.n_observations, seed)
    began = time.process_time()
    tables = network.run(learned.actions, learned.observations, starts=learned.starts)
    cost = 1e6 * (time.process_time() - began) / case.steps

    deep = nx.QuestionNetwork.tree(
        world.n_actions, _DEEP_QUESTIONS - world.n_actions // 3, n_observations=world.n_observations
    )
    asked = []
    frozen = []
    for t in range(case.steps, len(walk.actions)):
        if walk.starts[t]:
            network.start()
        frozen.append(network.step(walk.actions[t], walk.observations[t], learn=False))
        asked.append(network.ask(deep))
    beliefs = world.beliefs(walk.actions, walk.observations, starts=walk.starts)[case.steps :]
    transitions, emissions, start = network._network.model.probabilities()
    emissions = np.broadcast_to(emissions, (world.n_actions, *emissions.shape[1:]))
    own_filter = exact_tables(POMDP(transitions, emissions, start[0, 0]), walk)[case.steps :]
    return (
        steps_needed(tables, exact_tables(world, learned)),
        len(network.answers),
        _rms(asked - beliefs @ world.answers(deep)),
        _rms(frozen - own_filter),
        cost,
    )


def measure_change(seeds: range) -> None:
    """The steps needed after an 8-ring becomes a 7-ring."""
    for name, noise in (("8-ring", 0.0), ("noisy 8-ring", 0.1)):
        steps = []
        found = []
        for seed in seeds:
            network = nx.DiscoveringNetwork(2, 2, seed)
            before = noisy_ring(8, noise).sample(_CHANGE_STEP, seed=seed)
            network.run(before.actions, before.observations)
            world = noisy_ring(7, noise)
            after = world.sample(4_000, seed=seed + len(seeds))
            tables = network.run(after.actions, after.observations)
            steps.append(steps_needed(tables, exact_tables(world, after)))
            found.append(len(network.answers))
        cells = [f"{name} that loses a state", *_median_and_worst(steps), _tally(found)]
        print(f"| {' | '.join(cells)} |", flush=True)


def measure_control(seeds: range) -> None:
    """What Sarsa earns in the cheese maze, on three kinds of features."""
    world = cheese_maze.cheese_maze()
    makers = {
        "the true belief": lambda seed: _on_belief(world),
        "the answers": lambda seed: cheese_maze.on_answers(cheese_maze.explore(world, seed)),
        "the observation": lambda seed: cheese_maze.on_observation(world),
    }
    for name, make in makers.items():
        earned = [cheese_maze.train(world, make(seed), seed) for seed in seeds]
        span = f"{min(earned):.1f} to {max(earned):.1f}"
        print(f"Sarsa on {name} earns {np.median(earned):.1f} ({span})", flush=True)


def _on_belief(world: POMDP) -> cheese_maze.Features:
    start, transitions, emissions = world._dynamics
    belief = start.copy()

    def features(action: int | None, observation: int) -> Floats:
        if action is None:
            belief[:] = start
        else:
            belief[:] = belief @ (transitions[action] * emissions[action, :, :, observation])
            belief[:] /= belief.sum()
        return belief.copy()

    return features


def measure_cost(seeds: range) -> None:
    """The mean cost of a step beside least squares, the slowest step when spread, and memory."""
    nx.DiscoveringNetwork(2, 2).run(*noisy_ring(8, 0.1).sample(1_200)[:2])  # Compiles everything.
    for name, noise in (("8-ring", 0.0), ("noisy 8-ring", 0.1)):
        actions, observations, *_ = noisy_ring(8, noise).sample(20_000, seed=seeds.start)
        means = []
        rival = nx.LeastSquaresTDNetwork(nx.QuestionNetwork.lines(2, 8))
        rival.run(actions[:10], observations[:10])
        for network in (nx.DiscoveringNetwork(2, 2), rival):
            began = time.process_time()
            network.run(actions, observations)
            means.append((time.process_time() - began) / len(actions))
        print(
            f"{name}: {means[0] * 1e6:.0f} µs a step, {means[0] / means[1]:.0f} times least squares"
        )
        # Every run does the same work at each step, so the least of three times is without noise.
        times = np.min([_spread_times(actions, observations) for _ in range(3)], axis=0)
        print(
            f"  spread: the mean step takes {times.mean() * 1e6:.0f} µs, and the slowest "
            f"{times.max() * 1e6:.0f} µs, which is {times.max() / times.mean():.1f} times that "
            f"and {times.max() / means[0]:.1f} times the mean above",
            flush=True,
        )
    peaks = [_peak_bytes(steps) for steps in (20_000, 100_000)]
    print("Peak memory in bytes: {:,} for 20,000 steps, {:,} for 100,000".format(*peaks))


def _spread_times(actions: Iterable[int], observations: Iterable[int]) -> list[float]:
    network = nx.DiscoveringNetwork(2, 2, spread=True)
    times = []
    gc.freeze()  # Python's collector would otherwise scan every module, at some step.
    for action, observation in zip(actions, observations, strict=True):
        began = time.thread_time()
        network.step(int(action), int(observation))
        times.append(time.thread_time() - began)
    return times


def _peak_bytes(steps: int) -> int:
    actions, observations, *_ = nx.worlds.ring(8).sample(steps)
    tracemalloc.start()
    network = nx.DiscoveringNetwork(2, 2)
    for first in range(0, steps, 1_000):
        network.run(actions[first : first + 1_000], observations[first : first + 1_000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _rms(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _median_and_worst(steps: Iterable[float]) -> list[str]:
    listed = list(steps)
    figures = (np.median(listed), max(listed))
    return [f"{figure:,.0f}" if figure < np.inf else "unsolved" for figure in figures]


def _tally(found: Iterable[int]) -> str:
    counts = Counter(found)
    if len(counts) == 1:
        return str(*counts)
    return ", ".join(f"{size} (×{times})" for size, times in counts.most_common())


def main() -> None:
    """Run the parts named, or all."""
    parts = {
        "worlds": measure_worlds,
        "change": measure_change,
        "control": measure_control,
        "cost": measure_cost,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1_000)
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](range(arguments.first_seed, arguments.first_seed + arguments.seeds))


if __name__ == "__main__":
    main()
