"""Each kernel of the search equals its reference implementation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nexting.networks.discovery import model as kernels
from nexting.networks.discovery.answering import Evidence, answer_steps, build_network
from nexting.networks.discovery.model import Model, Tables
from nexting.networks.discovery.passes import CONTINUES, STARTS_EPISODE, Passes, Window
from nexting.networks.discovery.revision import memory_gain
from nexting.networks.discovery.search import merge_losses
from nexting.networks.symbols import Steps
from nexting.worlds import POMDP
from tests.reference import discovery as reference
from tests.reference import pomdps

SIZES = pytest.mark.parametrize(("n_states", "n_layers"), [(1, 1), (5, 2), (16, 1), (37, 2)])


def finish(task):
    try:
        while True:
            next(task)
    except StopIteration as stop:
        return stop.value


def random_model(n_states, n_layers):
    random = np.random.default_rng(n_states)
    shapes = [(2, n_states, n_states), (n_layers, n_states, 3), (1, 1, n_states)]
    counts = [
        random.exponential(size=shape) ** 3 * (random.random(shape) < 0.8) for shape in shapes
    ]
    return Model(Tables(*counts), 0.3, 0.1)


def random_window(n_steps=1_100):
    random = np.random.default_rng(0)
    links = random.choice(3, n_steps, p=[0.02, 0.02, 0.96])
    return Window(random.integers(2, size=n_steps), random.integers(3, size=n_steps), links).part(0)


def test_the_reference_pass_equals_a_sum_over_all_paths():
    start, transitions, emissions = tables = pomdps.random_tables(1)
    actions, seen = np.array([0, 1, 1, 0, 1]), np.array([2, 0, 1, 0, 2])
    links = [STARTS_EPISODE] + [CONTINUES] * 4
    weights = (transitions, emissions, start[None, None])
    log_z, counts, *_ = reference.forward_backward(*weights, actions, seen, links)
    assert log_z == pytest.approx(np.log(sum(p for _, p in pomdps.paths(*tables, actions, seen))))
    assert_allclose(
        counts[0] / counts[0].sum(axis=2, keepdims=True),
        pomdps.baum_welch(*tables, actions, seen)[1],
    )


@SIZES
def test_a_pass_and_the_losses_of_merging(n_states, n_layers):
    model, window = random_model(n_states, n_layers), random_window()
    passes, counts = Passes(window, 48), model.counts.empty_like()
    log_z, expected, f, g = reference.forward_backward(*model.probabilities(), *window)
    assert finish(passes.run(model.probabilities(), counts)) == pytest.approx(log_z, rel=1e-6)
    for found, table in zip(counts, expected, strict=True):
        assert_allclose(found, table, rtol=1e-4)

    losses = finish(merge_losses(passes, model))
    pairs = np.triu_indices(n_states, 1)
    expected = [reference.merge_loss(f, g, model.visits(), *pair) for pair in np.transpose(pairs)]
    assert_allclose(losses[pairs], expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("prior", kernels.PRIOR_STRENGTHS)
def test_weights_and_evidence(prior):
    counts = random_model(6, 1).counts.transitions
    weights = np.empty_like(counts)
    expected, divergence = reference.variational_weights(counts, prior)
    assert kernels.variational_weights(counts, prior, weights) == pytest.approx(divergence)
    assert_allclose(weights, expected, rtol=1e-6)
    evidence = reference.log_evidence(counts, prior)
    assert kernels.log_evidence(counts, prior) == pytest.approx(evidence)

    for boost in (4.0, 0.0):
        expected = reference.em_weights(counts, prior, boost, weights)
        kernels.em_weights(counts, prior, boost, weights)
        assert_allclose(weights, expected)
    kernels.balance_columns(weights, 3)
    assert_allclose(weights, reference.balanced(expected, 3))


@pytest.mark.parametrize("length", [1, 3, 6])
def test_the_gain_of_a_memory(length):
    window = random_window(150)
    window.observations[75:] = window.observations[:75]
    window.actions[75:] = window.actions[:75]
    chances = np.random.default_rng(1).uniform(0.1, 1, 150).astype(np.float32)
    expected = reference.memory_gain(*window[:2], chances.astype(float), length)
    gain = memory_gain(window, chances, length, np.zeros((2**15, 3), np.int64))
    assert gain == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("n_layers", [1, 2])
def test_a_network_of_answers_equals_the_belief_filter_of_its_model(n_layers):
    model = random_model(4, n_layers)
    transitions, emissions, start = model.probabilities()
    emissions = np.broadcast_to(emissions, (2, 4, 3))
    world = POMDP(transitions, emissions, start[0, 0])
    actions, seen, _, starts = world.sample(500, episode_length=40)
    window = Window(actions, seen, np.where(starts, STARTS_EPISODE, CONTINUES))
    network = finish(build_network(Passes(window, 48), model))

    tables, evidence = np.empty((500, 2, 3)), Evidence.none()
    steps = Steps(actions, seen[:, None].copy(), starts, np.ones(500, bool))
    answer_steps(network.matrices, network.matrices.start.copy(), steps, evidence, np.inf, tables)
    beliefs = world.beliefs(actions, seen, starts=starts)
    assert_allclose(tables, np.einsum("ts,aso->tao", beliefs, transitions @ emissions), atol=1e-9)

    before = np.where(starts[:, None], start[0, 0], np.roll(beliefs, 1, axis=0))
    predictions = np.einsum("ts,tso->to", before, (transitions @ emissions)[actions])
    assert evidence.sums.max() > 0
    assert_allclose(evidence.sums, reference.change_evidence(predictions, seen), atol=1e-6)
