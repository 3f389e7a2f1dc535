"""The queue of labels and the small ridge, against what they stand for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nexting.prediction import online
from tests.reference import uncertainty as reference


def one(record_type):
    return np.zeros(1, record_type).view(np.recarray)


@pytest.mark.parametrize(("delay", "n_slots"), [(1, None), (31, None), (200, None), (200, 201)])
def test_each_sample_comes_due_after_its_delay_unless_the_queue_was_cleared(delay, n_slots):
    queue = one(online.queue_type(n_slots or online.N_SLOTS))[0]
    density = 1.0 if n_slots else online.sample_density(delay)
    row_in, taken, due = {}, [], []
    for t in range(1000):
        if t == 500:
            online.clear_queue(queue)
        if (slot := online.pop_due(queue, delay)) != online.NO_SLOT:
            due.append((row_in[slot], t))
        if (slot := online.take_slot(queue, density)) != online.NO_SLOT:
            row_in[slot] = t
            taken.append(t)
    assert len(taken) == pytest.approx(1000 * density, abs=2)
    assert due == [(t, t + delay) for t in taken if t // 500 == (t + delay) // 500]


def test_sweeps_approach_the_exact_ridge_and_solve_finds_it():
    rng = np.random.default_rng(0)
    X, weights, prior = rng.normal(size=(400, 3)), rng.uniform(0.5, 2, 400), np.array([1.0, 0, -1])
    y = X @ [0.5, -2, 0] + 0.3 * rng.normal(size=400)
    ridges = one(online.ridge_type(3))
    online.set_prior(ridges, prior)
    for sample in zip(X, weights, y, strict=True):
        online.add_sample(ridges[0], *sample, 100)
        online.sweep(ridges[0], 20.0)
    exact = reference.ridge(X, weights, y, 100, 20, prior)
    assert_allclose(ridges["w"][0], exact, atol=2e-3)
    online.solve(ridges[0], 20.0, np.empty((3, 3)))
    assert_allclose(ridges["w"][0], exact)
