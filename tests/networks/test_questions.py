import itertools

import numpy as np
import pytest

from nexting import InputError, QuestionNetwork


def asked(questions):
    return [(questions.actions(i), questions.observation(i)) for i in range(len(questions))]


def test_a_chain_asks_about_each_coming_step():
    assert asked(QuestionNetwork.chain(3)) == [((None,) * depth, 1) for depth in (1, 2, 3)]


def test_a_tree_asks_about_every_sequence_once():
    sequences = [s for depth in (1, 2, 3) for s in itertools.product(range(3), repeat=depth)]
    assert sorted(asked(QuestionNetwork.tree(3, 3))) == sorted((s, 1) for s in sequences)


def test_lines_repeat_each_action():
    assert [a for a, _ in asked(QuestionNetwork.lines(2, 2))] == [(0,), (1,), (0, 0), (1, 1)]


@pytest.mark.parametrize("each", ["n_observations", "n_bits"])
def test_a_family_is_repeated_for_each_symbol_or_bit(each):
    family = [actions for actions, _ in asked(QuestionNetwork.tree(2, 2))]
    assert asked(QuestionNetwork.tree(2, 2, **{each: 3})) == [
        (a, o) for o in range(3) for a in family
    ]


def test_a_parent_may_come_after_its_child():
    questions = QuestionNetwork([2, None, 1], [0, 1, None], [None, 2, None])
    assert asked(questions) == [((0, None, 1), 2), ((1,), 2), ((None, 1), 2)]
    assert (questions.depth, questions.n_actions, len(questions.observation_names)) == (3, 2, 3)


def test_each_node_says_its_question():
    mixed = QuestionNetwork([None, 0], [1, None]).named(
        actions=["up", "down"], observations=["no", "yes"]
    )
    assert mixed.describe(1) == "after any action, down: is the observation yes?"
    assert QuestionNetwork.chain(2).describe(1) == "after 2 steps: is the observation 1?"
    bits = QuestionNetwork.chain(1, n_bits=2).named(observations=["door", "lamp"])
    assert bits.describe(1) == "after 1 step: is bit lamp on?"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: QuestionNetwork([None, 2, 3, 1, 3]), "node 1 is its own ancestor"),
        (lambda: QuestionNetwork([0]), "node 0 is its own ancestor"),
        (lambda: QuestionNetwork([None, 2]), "parent of node 1 is 2"),
        (lambda: QuestionNetwork([None, -2]), "parent of node 1 is -2"),
        (lambda: QuestionNetwork([None, 0.5]), "parent of node 1 is 0.5"),
        (lambda: QuestionNetwork([]), "from 1 to 10,000 nodes"),
        (lambda: QuestionNetwork(itertools.repeat(None)), "from 1 to 10,000 nodes"),
        (lambda: QuestionNetwork(5), "parents is 5"),
        (lambda: QuestionNetwork([None, 0], [0]), "1 entries for 2 nodes"),
        (lambda: QuestionNetwork([None], [2], n_actions=2), "action of node 0 is 2"),
        (lambda: QuestionNetwork([None, 0], None, [1, 0]), "node 1 has observation 0"),
        (lambda: QuestionNetwork.chain(0), "depth is 0"),
        (lambda: QuestionNetwork.chain(2, n_bits=2, n_observations=2), "give one of them"),
        (
            lambda: QuestionNetwork.tree(2, 13),
            "depth 13 over 2 actions is past the limit of 10,000",
        ),
        (lambda: QuestionNetwork.tree(10_000, 10_000), "past the limit"),
        (lambda: QuestionNetwork.lines(200, 200), "past the limit"),
        (lambda: QuestionNetwork.tree(2, 10, n_observations=5), "past the limit"),
        (lambda: QuestionNetwork.chain(2).actions(2), "node is 2"),
        (lambda: QuestionNetwork.tree(2, 1).named(actions=["a", "a"]), "give 2 different ones"),
    ],
)
def test_bad_questions_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_outcomes_are_what_followed_where_the_actions_were_taken():
    questions = QuestionNetwork([None, 0, 1, None], [0, None, 1, 1], [2, None, None, 0])
    generator = np.random.default_rng(0)
    actions, seen = generator.integers(2, size=200), generator.integers(3, size=200)
    starts = generator.random(200) < 0.1
    expected = np.full((200, 4), np.nan)
    for t, (node, (course, symbol)) in itertools.product(range(200), enumerate(asked(questions))):
        ahead = slice(t + 1, t + 1 + len(course))
        taken = all(a in (None, b) for a, b in zip(course, actions[ahead], strict=False))
        if ahead.stop <= 200 and taken and not starts[ahead].any():
            expected[t, node] = seen[ahead][-1] == symbol
    np.testing.assert_array_equal(questions.outcomes(actions, seen, starts=starts), expected)
