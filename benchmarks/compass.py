"""Option questions: Compass World for each learner and λ, their cost, and discounted questions."""

import sys
import time
from collections.abc import Iterable

import numpy as np

import nexting as nx
from nexting.arrays import Floats
from nexting.worlds.network_scores import steps_to_stay_solved

QUESTIONS = nx.QuestionNetwork.compass()
UNTIL_A_WALL = slice(3, None, 8)
BIN = 1_000  # Steps.
SEEDS = 20
RUNS = {nx.LeastSquaresTDNetwork: 60_000, nx.TDNetwork: 300_000}  # Steps.
GAMMAS = (0.5, 0.8, 0.9)


def steps_to_learn(errors: Floats) -> float:
    """Steps until one RMSE over all of `errors[step, question]` stays below 0.05."""
    curve = np.sqrt(np.mean(errors.reshape(len(errors) // BIN, -1) ** 2, axis=1))
    return steps_to_stay_solved(BIN * np.arange(1, len(curve) + 1), curve)


def with_questions(kind: type, size: int, lam: float, seed: int) -> float:
    """The steps that a learner of the 40 questions needs for the five answers."""
    world = nx.worlds.compass(size)
    steps = world.sample(RUNS[kind], seed=seed)
    answers = kind(QUESTIONS, lam=lam).run(steps.actions, steps.observations)[:, UNTIL_A_WALL]
    return steps_to_learn(answers - world.answers(QUESTIONS)[:, UNTIL_A_WALL][steps.states])


def by_discovery(size: int, n_steps: int, seed: int) -> float:
    """The same for a network that is given no questions, and is only asked the five."""
    world = nx.worlds.compass(size)
    steps = world.sample(n_steps, seed=seed)
    network = nx.DiscoveringNetwork(world.n_actions, world.n_observations, seed)
    answers = []
    for action, observation in zip(steps.actions, steps.observations, strict=True):
        network.step(action, observation)
        answers.append(network.ask(QUESTIONS))
    return steps_to_learn((answers - world.answers(QUESTIONS)[steps.states])[:, UNTIL_A_WALL])


def report(name: str, each_seed: Iterable[float]) -> None:
    """Print the median and the worst. Infinity stands for unsolved."""
    steps = np.array(list(each_seed))
    solved = f"{np.isfinite(steps).sum()} of {len(steps)} solved"
    print(f"{name}: median {np.median(steps):,.0f}, worst {steps.max():,.0f}, {solved}", flush=True)


def cost() -> None:
    """A least-squares step with the 40 questions, over one with a tree of 39 on the same steps."""
    tree = nx.QuestionNetwork.tree(3, 3)._wiring
    rivals = (QUESTIONS, nx.QuestionNetwork(tree.parent, tree.action, n_observations=6))
    steps = nx.worlds.compass(6).sample(10_000)
    seconds = np.empty((7, 2))
    for turn, which in np.ndindex(seconds.shape):
        network = nx.LeastSquaresTDNetwork(rivals[which])
        before = time.process_time()
        network.run(steps.actions, steps.observations)
        seconds[turn, which] = time.process_time() - before
    micros = 100 * np.median(seconds, axis=0)
    ratio = np.median(seconds[:, 0] / seconds[:, 1])
    print(f"A step takes {micros[0]:.1f} µs, and {micros[1]:.1f} with a tree: {ratio:.2f} times")


def discounted(name: str, world: nx.worlds.POMDP, plain: nx.QuestionNetwork) -> None:
    """The worst late RMSE of a question for each action and γ, beside the paper's questions."""
    actions = np.repeat(np.arange(world.n_actions), len(GAMMAS))
    questions = nx.QuestionNetwork(
        [*plain._wiring.parent, *[None] * len(actions)],
        [*plain._wiring.action, *actions],
        gamma=[0] * len(plain) + [*GAMMAS] * world.n_actions,
    )
    for kind, n_steps in RUNS.items():
        worst = 0.0
        for seed in range(5):
            steps = world.sample(n_steps, seed=seed)
            answers = kind(questions).run(steps.actions, steps.observations)[-BIN:]
            errors = (answers - world.answers(questions)[steps.states[-BIN:]])[:, len(plain) :]
            worst = max(worst, np.sqrt(np.mean(errors**2, axis=0)).max())
        print(f"{name}, {kind.__name__}: RMSE at most {worst:.4f} after {n_steps:,} steps")


def main() -> None:
    """Measure the learners that are given questions, or with `discover` the one that is not."""
    if "discover" in sys.argv:
        for size, n_steps, seeds in ((6, 12_000, 10), (8, 20_000, 5)):
            each_seed = (by_discovery(size, n_steps, seed) for seed in range(seeds))
            report(f"{size} × {size}, discovery", each_seed)
        return
    cost()
    discounted("6-cycle", nx.worlds.cycle(6), nx.QuestionNetwork.chain(5))
    discounted("8-ring", nx.worlds.ring(8), nx.QuestionNetwork.lines(2, 8))
    cases = [(kind, 6, lam) for kind in RUNS for lam in (1, 0.5, 0)]
    for kind, size, lam in [*cases, (nx.LeastSquaresTDNetwork, 8, 1)]:
        each_seed = (with_questions(kind, size, lam, seed) for seed in range(SEEDS))
        report(f"{size} × {size}, {kind.__name__}, λ = {lam}", each_seed)


if __name__ == "__main__":
    main()
