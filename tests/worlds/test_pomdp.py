import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nexting import InputError, QuestionNetwork
from nexting.worlds import POMDP, cycle, float_reset, random_walk, ring
from nexting.worlds.pomdp import LongWalk
from tests.reference import pomdps


@pytest.fixture(params=[False, True], ids=["by state reached", "by state left too"])
def tables(request):
    return pomdps.random_tables(0, request.param)


@pytest.fixture
def world(tables):
    return POMDP(*tables[1:], tables[0])


def test_a_sample_equals_its_reference(world, tables):
    assert_array_equal(world.sample(500, seed=7)[:3], pomdps.walk(*tables, 500, seed=7))


def test_beliefs_equal_their_reference_and_restart_with_an_episode(world, tables):
    actions, seen, _, starts = world.sample(10, episode_length=5)
    since = [slice(t // 5 * 5, t + 1) for t in range(10)]
    expected = [pomdps.belief(*tables, actions[steps], seen[steps]) for steps in since]
    assert_allclose(world.beliefs(actions, seen, starts=starts), expected)


def test_answers_equal_their_reference(world, tables):
    questions = QuestionNetwork([2, None, 1, None], [0, 1, None, None], [None, 2, None, 0])
    asked = [(questions.actions(i), questions.observation(i)) for i in range(4)]
    expected = [[pomdps.answer(s, *tables[1:], *each) for each in asked] for s in range(3)]
    assert_allclose(world.answers(questions), expected)


def test_exact_answers_are_the_mean_of_what_follows(world):
    questions = QuestionNetwork.tree(2, 2, n_observations=3)
    actions, seen, *_ = world.sample(200_000)
    exact = world.beliefs(actions, seen) @ world.answers(questions)
    surprise = questions.outcomes(actions, seen) - exact
    for high in (exact > exact.mean(axis=0), exact < exact.mean(axis=0)):
        assert abs(np.nanmean(np.where(high, surprise, np.nan), axis=0)).max() < 0.015


def test_a_long_walk_in_pieces_is_the_sample(world):
    questions, walk = QuestionNetwork.tree(2, 2), LongWalk(world, seed=4, episode_length=33)
    blocks = [block for steps in (1, 65, 20_000) for block in walk.blocks(questions, steps)]
    actions, seen, _, starts = whole = world.sample(20_066, seed=4, episode_length=33)
    assert_array_equal(np.hstack([taken for taken, _ in blocks]), whole)
    exact = world.beliefs(actions, seen, starts=starts) @ world.answers(questions)
    assert_allclose(np.vstack([truth for _, truth in blocks]), exact)


def test_the_cycle_shows_1_every_n_steps():
    assert cycle(3).sample(7).observations.tolist() == [0, 0, 1, 0, 0, 1, 0]


def test_the_ring_shows_1_when_the_moves_cancel():
    actions, seen, *_ = ring(5).sample(300)
    assert_array_equal(seen, np.cumsum(2 * actions - 1) % 5 == 0)


def test_the_random_walk_stays_put_at_its_ends():
    actions, seen, states, _ = random_walk().sample(500)
    assert_array_equal(states, np.clip(np.append(0, states[:-1]) + 2 * actions - 1, 0, 6))
    assert_array_equal(seen, np.isin(states, [0, 6]))
    assert_array_equal(random_walk(observable=True).sample(500).observations, states)


def test_float_reset_has_the_known_chances_of_being_back_at_0():
    floats_then_reset = QuestionNetwork([None, 0, 1, 2, 3], [1, 0, 0, 0, 0])
    assert float_reset().answers(floats_then_reset)[0].tolist() == [1, 0.5, 0.5, 0.375, 0.375]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: POMDP([[[0.5, 0.4], [0, 1]]], [np.eye(2)]), r"transitions\[0, 0\] sums to 0.9"),
        (lambda: POMDP([[[1.5, -0.5], [0, 1]]], [np.eye(2)]), r"transitions\[0, 0, 0\] is 1.5"),
        (lambda: POMDP(np.eye(2), [np.eye(2)]), "transitions has shape"),
        (lambda: POMDP([np.eye(2)], [np.eye(3)]), "emissions has shape"),
        (lambda: POMDP([np.eye(2)], 1), "emissions has shape"),
        (lambda: POMDP([np.eye(2)], [np.eye(2)], [1]), "start has shape"),
        (lambda: POMDP([np.eye(2)], [np.eye(2)], [1, 1]), "start sums to 2"),
        (lambda: ring(1), "n_states is 1"),
        (lambda: float_reset(10**6), "n_states is 1000000"),
        (lambda: ring().sample(10**9), "steps is"),
        (lambda: ring().sample(5, seed=-1), "seed is -1"),
        (lambda: ring().sample(5, episode_length=0), "episode_length is 0"),
        (lambda: ring().answers(QuestionNetwork.tree(3, 1)), "names action 2"),
        (lambda: ring().answers(QuestionNetwork.chain(1, n_observations=3)), "names observation 2"),
        (lambda: ring().answers(QuestionNetwork.chain(1, n_bits=2)), "about bits"),
        (lambda: ring().beliefs([0, 2], [0, 0]), r"actions\[1\] is 2"),
        (
            lambda: ring().beliefs([0, 0], [0, 1]),
            r"observations\[1\] is 1, which this world cannot",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_linear_dimension_is_the_rank_of_the_chances_of_all_short_sequences(world, tables):
    pairs = [(action, symbol) for action in range(2) for symbol in range(3)]
    chances = [
        [
            sum(p for _, p in pomdps.paths(*tables, *zip(past, future, strict=True)))
            for future in pairs
        ]
        for past in pairs
    ]
    assert world.linear_dimension() == np.linalg.matrix_rank(chances) == 3


def test_states_that_look_alike_or_are_never_reached_add_no_dimension():
    twice_round = POMDP([np.roll(np.eye(6), 1, axis=1)], [np.eye(2)[[1, 0, 0] * 2]], np.eye(6)[0])
    assert twice_round.linear_dimension() == 3
    assert POMDP([np.eye(2)], [np.eye(2)], [1, 0]).linear_dimension() == 1
    assert [make(7).linear_dimension() for make in (cycle, ring, float_reset)] == [7, 7, 7]


def test_the_rank_of_questions_says_whether_they_suffice():
    ranks = [cycle(6).question_rank(QuestionNetwork.chain(depth)) for depth in range(1, 8)]
    assert ranks == [2, 3, 4, 5, 6, 6, 6]
