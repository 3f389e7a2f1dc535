"""TD networks on the 8-ring, against Figure 3 of the paper written in NumPy."""

import tracemalloc

import numpy as np

import nexting as nx
from benchmarks.timing import race, report
from nexting.arrays import Floats, Ints

QUESTIONS = nx.QuestionNetwork.lines(n_actions=2, depth=8)
# Row m holds each node's pᵐ(i), or −1 for the observation. Node i's condition is i mod 2.
ANCESTORS = np.maximum(np.arange(16) - 2 * np.arange(9)[:, None], -1)
OUR_STEPS, NUMPY_STEPS = 100_000, 4_000


def figure_3(actions: Ints, observations: Ints, alpha: float = 1.0, lam: float = 1.0) -> Floats:
    """Figure 3 line by line, with each trace's weights updated as one vector."""
    n = len(QUESTIONS)
    W, y = np.full((n, 5 + 2 * n), 1 / (5 + 2 * n)), np.zeros(n)
    traces: list[tuple[int, int, Floats]] = []
    answers, ancestors = np.empty((len(actions), n)), ANCESTORS.tolist()
    for t, (a, o) in enumerate(zip(actions.tolist(), observations.tolist(), strict=True)):
        x, y_before, new_traces = _input(a, o, y), y, []
        y = answers[t] = 1 / (1 + np.exp(-W @ x))
        for i, k, x_k in traces:
            node, parent = ancestors[t - k - 1][i], ancestors[t - k][i]
            if node % 2 == a:
                z, p = y[parent] if parent >= 0 else o, y_before[node]
                W[i] += alpha * (z - p) * p * (1 - p) * x_k * lam ** (t - k - 1)
                if parent >= 0:
                    new_traces.append((i, k, x_k))
        traces = new_traces + [(i, t, x) for i in range(n)]
    return answers


def figure_3_by_age(
    actions: Ints, observations: Ints, alpha: float = 1.0, lam: float = 1.0
) -> Floats:
    """The same rule with no inner loop: all the traces are one table, and one product updates W."""
    n, depth = len(QUESTIONS), QUESTIONS.depth
    ancestors, parent = ANCESTORS[:-1], ANCESTORS[1]
    met = [(ancestors % 2 == a) & (ancestors >= 0) for a in (0, 1)]
    sizes = alpha * lam ** np.arange(depth)[:, None]
    W, y = np.full((n, 5 + 2 * n), 1 / (5 + 2 * n)), np.zeros(n)
    live, inputs = np.zeros((depth, n), bool), np.zeros((depth, W.shape[1]))
    answers, targets = np.empty((len(actions), n)), np.empty(n + 1)
    for t, (a, o) in enumerate(zip(actions.tolist(), observations.tolist(), strict=True)):
        x, p = _input(a, o, y), y
        y = answers[t] = 1 / (1 + np.exp(-W @ x))
        targets[:n], targets[n] = y, o
        live &= met[a]
        W += (((targets[parent] - p) * p * (1 - p))[ancestors] * live * sizes).T @ inputs
        live[1:], inputs[1:] = live[:-1], inputs[:-1]
        live[0], inputs[0] = True, x
    return answers


def _input(action: int, observation: int, y: Floats) -> Floats:
    x, first = np.zeros(5 + 2 * len(y)), 5 + action * len(y)
    x[0] = x[1 + 2 * action + observation] = 1
    x[first : first + len(y)] = y
    return x


def peak_bytes(network: nx.TDNetwork, blocks: int) -> int:
    """The most memory in use while it takes this many blocks of 10,000 steps."""
    actions, observations, *_ = nx.worlds.ring(8).sample(10_000)
    tracemalloc.start()
    for _ in range(blocks):
        network.start()
        network.run(actions, observations)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    """Check that all give the same answers, and then time them."""
    long = nx.worlds.ring(8).sample(OUR_STEPS)[:2]
    short = long[0][:NUMPY_STEPS], long[1][:NUMPY_STEPS]
    for baseline in (figure_3, figure_3_by_age):
        np.testing.assert_allclose(baseline(*short), nx.TDNetwork(QUESTIONS).run(*short), atol=1e-9)

    def in_blocks(network: nx.TDNetwork | nx.LeastSquaresTDNetwork) -> None:
        for block in zip(*(column.reshape(-1, NUMPY_STEPS) for column in long), strict=True):
            network.run(*block)

    def by_block() -> None:
        in_blocks(nx.TDNetwork(QUESTIONS))

    def by_step() -> None:
        network = nx.TDNetwork(QUESTIONS)
        for action, observation in zip(short[0].tolist(), short[1].tolist(), strict=True):
            network.step(action, observation)

    def least_squares() -> None:
        in_blocks(nx.LeastSquaresTDNetwork(QUESTIONS))

    loop = (lambda: figure_3(*short), NUMPY_STEPS)
    table = (lambda: figure_3_by_age(*short), NUMPY_STEPS)
    block, steps = (by_block, OUR_STEPS), (by_step, NUMPY_STEPS)
    for name, ours, theirs in (
        ("TDNetwork.run, against Figure 3 in NumPy", block, loop),
        ("TDNetwork.run, against NumPy with no loop over traces", block, table),
        ("TDNetwork.step, against Figure 3 in NumPy", steps, loop),
        ("TDNetwork.run, against LeastSquaresTDNetwork.run", block, (least_squares, OUR_STEPS)),
    ):
        report(name, race(ours[0], theirs[0], (ours[1], theirs[1])))
    peaks = [peak_bytes(nx.TDNetwork(QUESTIONS), blocks) for blocks in (100, 1_000)]
    print("Peak memory in bytes: {:,} for a million steps, {:,} for ten million".format(*peaks))


if __name__ == "__main__":
    main()
