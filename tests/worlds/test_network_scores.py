import numpy as np
import pytest
from numpy.testing import assert_allclose

from nexting import InputError, QuestionNetwork, TDNetwork
from nexting.worlds import float_reset, network_scores
from nexting.worlds.network_scores import score_network

TREE, WORLD = QuestionNetwork.tree(2, 3), float_reset()
ACTIONS, SEEN, _, STARTS = WORLD.sample(1_000, episode_length=90)


@pytest.mark.parametrize("world", [None, WORLD])
def test_the_score_is_that_of_the_answers_against_the_truth(world, monkeypatch):
    monkeypatch.setattr(network_scores, "_BLOCK_NUMBERS", 500)
    score = score_network(TDNetwork(TREE), ACTIONS, SEEN, starts=STARTS, world=world)
    truth = TREE.outcomes(ACTIONS, SEEN, starts=STARTS)
    if world:
        truth = world.beliefs(ACTIONS, SEEN, starts=STARTS) @ world.answers(TREE)
    answers = TDNetwork(TREE).run(ACTIONS, SEEN, starts=STARTS)
    expected = {
        "answer": answers[-1],
        "scored": np.isfinite(truth).sum(axis=0),
        "base_rate": np.nanmean(truth, axis=0),
        "base_error": np.nanstd(truth, axis=0),
        "error": np.nanmean((answers - truth) ** 2, axis=0) ** 0.5,
        "late_error": np.nanmean((answers - truth)[800:] ** 2, axis=0) ** 0.5,
    }
    for name, column in expected.items():
        assert_allclose(score.questions[name], column, atol=1e-7, err_msg=name)
    assert score.curve["steps"].tolist() == list(range(20, 1_001, 20))


def test_a_question_that_was_never_put_has_no_score():
    score = score_network(TDNetwork(QuestionNetwork.tree(2, 1)), [0] * 10, [0, 1] * 5)
    assert score.questions["scored"].tolist() == [9, 0]
    assert score.questions["error"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    "arguments",
    [{"bin_steps": 0}, {"world": "ring"}, {"world": WORLD}, {"starts": [True]}, {"learn": [1, 1]}],
)
def test_bad_input_changes_nothing(arguments):
    network = TDNetwork(TREE)
    with pytest.raises(InputError):
        score_network(network, [1, 0], [1, 1], **arguments)  # A float never shows 1.
    assert network.updates == 0
