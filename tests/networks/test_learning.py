"""What the networks learn, how soon, and at what cost."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nexting import LeastSquaresTDNetwork, QuestionNetwork, TDNetwork, load
from nexting.papers.td_networks.published import updates_a_step
from nexting.papers.td_networks.trials import (
    CYCLE,
    FLOAT_RESET,
    LARGE_RING,
    LEAST_SQUARES,
    PRINTED,
    SMALL_RING,
    Problem,
    Setting,
    measure,
    ring_with_lines,
)
from nexting.sweeps.runner import Runner
from nexting.worlds import POMDP, cycle, random_walk, ring
from tests.reference.pomdps import random_tables

TD_1, SQUARES = Setting(), Setting(LEAST_SQUARES, alpha=None)


def learn(problem, settings, steps, bin_steps, trials=10):
    return measure(Runner(), problem, settings, steps=steps, bin_steps=bin_steps, trials=trials)


@pytest.mark.parametrize(
    ("problem", "setting", "steps", "bin_steps", "trials"),
    [
        (CYCLE, TD_1, 5_000, 500, 1),
        (SMALL_RING, TD_1, 6_000, 500, 10),
        (LARGE_RING, TD_1, 150_000, 5_000, 10),
        (CYCLE, SQUARES, 400, 50, 1),
        (SMALL_RING, SQUARES, 800, 100, 10),
        (LARGE_RING, SQUARES, 10_000, 1_000, 10),
        (ring_with_lines(10), SQUARES, 30_000, 1_000, 3),
        (ring_with_lines(12), SQUARES, 120_000, 1_000, 2),
        (Problem("20-cycle", cycle(20), QuestionNetwork.chain(19)), SQUARES, 2_000, 100, 1),
        (Problem("walk", random_walk(), QuestionNetwork.lines(2, 6)), SQUARES, 3_000, 100, 3),
    ],
)
def test_it_is_solved_in_time(problem, setting, steps, bin_steps, trials):
    (result,) = learn(problem, [setting], steps, bin_steps, trials)
    assert result.steps <= steps


def test_least_squares_settles_on_float_reset_sooner_than_td_1():
    squares, td = learn(FLOAT_RESET, [SQUARES, TD_1], 20_000, 100)
    assert squares.steps < td.steps / 5
    assert squares.errors.mean(axis=0)[squares.ends >= squares.steps].max() < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_least_squares_keeps_improving_on_a_random_world(seed):
    start, transitions, emissions = random_tables(seed)
    problem = Problem(
        "random", POMDP(transitions, emissions, start), QuestionNetwork.tree(2, 2, n_observations=3)
    )
    (result,) = learn(problem, [SQUARES], 60_000, 20_000, trials=1)
    first, second, third = result.errors[0]
    assert first > second > third
    assert third < 0.05


@pytest.mark.parametrize(
    ("problem", "steps", "bin_steps"),
    [(CYCLE, 40_000, 500), (SMALL_RING, 10_000, 500), (LARGE_RING, 400_000, 5_000)],
)
def test_a_larger_lambda_learns_sooner(problem, steps, bin_steps):
    settings = [Setting(lam=lam) for lam in (1, 0.75, 0.5, 0)]
    results = learn(problem, settings, steps, bin_steps, trials=2)
    assert results[0].steps < results[1].steps < results[2].steps < results[3].steps == math.inf


def test_history_rescues_lambda_0_on_the_cycle():
    without, helped = learn(CYCLE, [Setting(lam=0), Setting(lam=0, history=4)], 300_000, 500)
    assert without.errors.min() > 0.25
    assert helped.steps <= 5_000


def test_the_printed_answer_network_does_not_learn_the_ring():
    (result,) = learn(SMALL_RING, [Setting(PRINTED)], 100_000, 500, trials=1)
    assert result.errors.min() > 0.2


@pytest.mark.parametrize("kind", [TDNetwork, LeastSquaresTDNetwork])
def test_each_bit_of_a_vector_is_learned(kind):
    seen = np.array([[t % 3 == 0, t % 2 == 0] for t in range(6_000)])
    questions = QuestionNetwork.chain(2, n_bits=2)
    errors = kind(questions).run(None, seen) - questions.outcomes(None, seen)
    assert abs(errors[-50:-2]).max() < 0.1


@pytest.mark.parametrize("depth", [1, 2, 5, 9])
def test_a_chain_takes_the_papers_updates(depth):
    assert updates_a_step(QuestionNetwork.chain(depth)) == depth * (depth + 1) / 2
    assert updates_a_step(QuestionNetwork.chain(depth), lam=0) == depth


@pytest.mark.parametrize(("b", "d"), [(2, 1), (2, 3), (2, 6), (3, 4), (5, 2)])
def test_a_tree_takes_the_papers_updates(b, d):
    tree = QuestionNetwork.tree(b, d)
    ratio = updates_a_step(tree) / updates_a_step(tree, lam=0)
    assert ratio == pytest.approx(b / (b - 1) - d / (b**d - 1), rel=1e-12)


@pytest.mark.parametrize("kind", [TDNetwork, LeastSquaresTDNetwork])
def test_a_lookahead_of_1_is_lambda_0(kind):
    steps, questions = ring(5).sample(500)[:2], QuestionNetwork.tree(2, 3)
    assert_array_equal(kind(questions, lookahead=1).run(*steps), kind(questions, lam=0).run(*steps))
    assert not np.allclose(kind(questions).run(*steps), kind(questions, lam=0).run(*steps))


def test_least_squares_relearns_when_the_world_changes_after_a_long_quiet(tmp_path):
    network, questions = LeastSquaresTDNetwork(QuestionNetwork.chain(5)), QuestionNetwork.chain(5)
    network.run(None, np.zeros(500_000, int))
    network.save(tmp_path / "network")
    seen = cycle(6).sample(20_000).observations
    errors = load(tmp_path / "network").run(None, seen) - questions.outcomes(None, seen)
    assert abs(errors[-100:-5]).max() < 0.1
