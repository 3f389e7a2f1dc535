import numpy as np
import pytest

from nexting import LeastSquaresTDNetwork, QuestionNetwork, TDNetwork
from nexting.worlds import cycle
from nexting.worlds.network_scores import Curve
from tests.reference.td_networks import LeastSquaresTwin, TDNetworkTwin

SHAPES = {  # Parents, conditions, what each ends in, and the kind of observation.
    "chain": ([None, 0, 1, 2], [None] * 4, [1] * 4, {}),
    "tree": ([None, None, 0, 0, 1, 1, 2, 5], [0, 1, 0, 1, 0, 1, 1, 0], [1] * 8, {}),
    "symbols": (
        [3, None, 0, None, 1],
        [0, 1, None, 1, None],
        [2, 0, 2, 2, 0],
        {"n_observations": 3},
    ),
    "bits": ([None, None, 0, 1, 3], [0, None, 1, 0, 0], [0, 2, 0, 2, 2], {"n_bits": 3}),
    "one bit": ([None, 0], [0, 1], [0, 0], {"n_bits": 1}),
}
SHARED = [{}, {"lam": 0.6}, {"lam": 0}, {"lam": 0.8, "lookahead": 2}, {"lam": 0.5, "history": 2}]
CASES = [
    *((TDNetwork, TDNetworkTwin, options) for options in SHARED),
    (TDNetwork, TDNetworkTwin, {"alpha": 0.3, "gradient": "cross-entropy"}),
    (TDNetwork, TDNetworkTwin, {"answer_network": "printed", "history": 1}),
    *((LeastSquaresTDNetwork, LeastSquaresTwin, options) for options in SHARED),
]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("kind", "twin_kind", "options"), CASES)
def test_a_network_equals_its_twin(shape, kind, twin_kind, options):
    *nodes, observed = SHAPES[shape]
    n_symbols, n_bits = observed.get("n_observations", 2), observed.get("n_bits")
    network = kind(QuestionNetwork(*nodes, n_actions=2, **observed), **options)
    twin = twin_kind(*nodes, 2, n_symbols, n_bits, **options)
    generator, steps = np.random.default_rng(1), 120
    actions = generator.integers(2, size=steps)
    seen = generator.integers(n_symbols, size=(steps, n_bits) if n_bits else steps)
    starts, learn = generator.random(steps) < 0.05, generator.random(steps) < 0.9

    expected = []
    for t in range(steps):
        if starts[t]:
            twin.start()
        expected.append(twin.step(actions[t], seen[t], learn[t]))
    answers = network.run(actions, seen, starts=starts, learn=learn)
    np.testing.assert_allclose(answers, expected, atol=1e-8)
    np.testing.assert_allclose(network.weights, twin.weights, atol=1e-7)
    assert network.updates == twin.updates


def test_figure_3_as_printed_does_not_learn_the_cycle():
    """It takes the target from the answers before the step, where Equation 3 takes those after."""
    seen, errors = cycle(4).sample(2_000).observations, {}
    truth = QuestionNetwork.chain(3).outcomes(None, seen)[-103:-3]
    for misprint in (False, True):
        twin = TDNetworkTwin([None, 0, 1], [None] * 3, [1] * 3, 1, misprint=misprint)
        answers = np.array([twin.step(0, o) for o in seen])[-103:-3]
        errors[misprint] = np.sqrt(np.mean((answers - truth) ** 2))
    assert errors[False] < 0.06 < 0.2 < errors[True]


def test_a_curve_is_the_mean_over_questions_of_each_rmse():
    generator = np.random.default_rng(0)
    answers, truth = generator.random((2, 25, 3))
    truth[generator.random((25, 3)) < 0.3] = truth[10:20, 1] = np.nan
    curve = Curve(steps=25, bin_steps=10, n_questions=3)
    for rows in (slice(0, 7), slice(7, 25)):
        curve.add(answers[rows], truth[rows])
    squares = np.ma.masked_invalid((answers - truth) ** 2)
    expected = [np.sqrt(squares[t : t + 10].mean(axis=0)).mean() for t in (0, 10, 20)]
    assert curve.ends.tolist() == [10, 20, 25]
    np.testing.assert_allclose(curve.errors(), expected)
    np.testing.assert_allclose(curve.errors_by_question(1), np.sqrt(squares[10:].mean(axis=0)))
