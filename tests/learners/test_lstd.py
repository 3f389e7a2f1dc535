import numpy as np
from hypothesis import given

import nexting as nx
from tests.learners.streams import assert_close, seeds


@given(seed=seeds)
def test_the_weights_are_the_batch_solution(seed):
    rng = np.random.default_rng(seed)
    X, cumulants = rng.normal(size=(200, 6)), rng.normal(size=(200, 2))
    A, b, z = np.eye(6) / 0.5, np.zeros((6, 2)), np.zeros(6)
    for x, x_next, c in zip(X, X[1:], cumulants[1:], strict=False):
        z = 0.9 * 0.7 * z + x
        A, b = A + np.outer(z, x - 0.9 * x_next), b + np.outer(z, c)
    bank = nx.LSTD(6, gamma=0.9, lam=0.7, p0=0.5, n_predictions=2)
    bank.run(X, cumulants)
    assert_close(bank.weights, np.linalg.solve(A, b).T)


def test_it_recovers_from_a_row_that_makes_the_equations_singular():
    # A = 1 + Σx(x − x′) is 0 after the first transition and 4 after the second, when b = 3.
    learner = nx.LSTD(1, gamma=1, lam=0)
    assert np.isfinite(learner.run([[1], [2], [0]], cumulants=1)).all()
    np.testing.assert_allclose(learner.weights, [3 / 4], rtol=1e-5)


def test_forgetting_follows_a_change():
    X = np.random.default_rng(0).normal(size=(4000, 2))
    cumulants = np.roll(X[:, 0], 1) * np.repeat([1, -1], 2000)
    remembering, forgetting = nx.LSTD(2, gamma=0), nx.LSTD(2, gamma=0, forgetting=0.99)
    for learner in (remembering, forgetting):
        learner.run(X, cumulants)
    assert abs(remembering.weights[0]) < 0.1
    assert abs(forgetting.weights[0] + 1) < 0.01


def test_forgetting_stays_stable_while_an_input_is_quiet():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_100, 3))
    X[1000:200_000, 2] = 0  # Unchecked, its variance would grow to 0.99 ** -199_000.
    truth = X @ [1, 2, 3]
    learner = nx.LSTD(3, gamma=0, forgetting=0.99)
    predictions = learner.run(X, np.roll(truth, 1) + rng.normal(0, 0.01, len(X)))
    assert np.abs(predictions - truth)[1000:].max() < 0.1
