"""Streams small enough to work by hand. Each catches a fault that TD code is prone to."""

import numpy as np
import pytest

import nexting as nx
from tests.learners.streams import assert_close, assert_same

A, B = np.eye(2)
three_traces = pytest.mark.parametrize("kind", [nx.TrueOnlineTD, nx.AccumulatingTD, nx.ReplacingTD])


def episode(td, rewards):
    td.start([1])
    for reward in rewards[:-1]:
        td.step([1], reward)
    td.end(rewards[-1])
    return td.weights[0]


def test_the_dutch_trace_needs_its_v_old_term():
    # The three returns are 3, 2 and 1, and the weight moves halfway to each: 1.5, 1.75, 1.375.
    assert episode(nx.TrueOnlineTD(1, alpha=0.5, gamma=1, lam=1), [1, 1, 1]) == 1.375


@pytest.mark.parametrize(
    ("kind", "expected"), [(nx.TrueOnlineTD, [1, 1, 1]), (nx.AccumulatingTD, [3, -3, 9])]
)
def test_a_step_size_of_one(kind, expected):
    # An accumulating trace reaches 3, so each episode takes w to w + 3(1 − w).
    td = kind(1, alpha=1, gamma=1, lam=1)
    assert [episode(td, [0, 0, 1]) for _ in range(3)] == expected


@three_traces
def test_a_trace_ends_with_its_episode(kind):
    td = kind(2, alpha=0.1, gamma=1, lam=1)
    for state, reward in ((A, 0), (B, 1)):
        td.start(state)
        td.end(reward)
    assert_close(td.weights, [0, 0.1])


@three_traces
def test_a_trace_decays_by_the_discount_of_the_state_left(kind):
    td = kind(2, alpha=0.1, gamma=0.9, lam=1)
    td.run([A, B], 0)
    td.end(1)
    assert_close(td.weights, [0.1 * 0.9, 0.1])


def test_each_ratio_is_applied_once():
    td = nx.GTD(2, alpha=0.1, gamma=0.5, lam=0.8, beta=0)
    td.start(A)
    td.step(B, 0, rho=2)
    td.end(1, rho=0.5)
    assert_close(td.weights, [0.1 * 0.5 * 0.4 * 2, 0.1 * 0.5])


@three_traces
def test_a_time_limit_is_not_a_terminal_state(kind):
    td = kind(2, alpha=0.5, gamma=1, lam=1, initial_weights=[4, 4])
    td.run([A, B], 0)
    td.start(A)
    assert_same(td.weights, [4.0, 4.0])


@three_traces
def test_a_repeated_index_adds_up(kind):
    by_index, dense = kind(2), kind(2)
    by_index.run(nx.Sparse([[1, 1]] * 4), 1)
    dense.run([[0, 2]] * 4, 1)
    assert dense.weights[1] > 0
    assert_close(by_index.weights, dense.weights)


def test_a_negative_step_size_and_too_few_cumulants_are_named():
    with pytest.raises(nx.InputError, match=r"alpha is -0\.1"):
        nx.TrueOnlineTD(2, alpha=-0.1)
    with pytest.raises(nx.InputError, match=r"cumulant has shape \(2,\).* 3 predictions"):
        nx.TrueOnlineTD(2, n_predictions=3).step(A, [1, 2])


@pytest.mark.parametrize("kind", [nx.TrueOnlineTD, nx.LSTD, nx.SwiftTD])
def test_an_on_policy_learner_refuses_a_ratio(kind):
    with pytest.raises(nx.InputError, match="cannot use rho="):
        kind(2).step(A, 1, rho=1)
