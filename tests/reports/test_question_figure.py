import numpy as np
import pytest

from nexting import InputError, QuestionNetwork, TDNetwork
from nexting.reports.network_figures import network_figure, plot_network
from nexting.reports.style import save_png
from nexting.worlds import compass
from nexting.worlds.network_scores import score_network
from nexting.worlds.pomdp import LongWalk


def nodes(figure):
    texts = figure.axes[-1].texts
    return {int(t.get_text()): t.get_position() for t in texts if t.get_text().isdecimal()}


def test_each_node_has_a_place_of_its_own_amid_its_children():
    questions = QuestionNetwork.tree(2, 2, n_observations=3).named(actions=["left", "right"])
    places = nodes(plot_network(questions))
    assert len(set(places.values())) == len(questions)
    assert places[6] == (1, (places[8][1] + places[9][1]) / 2)


def test_an_arrow_says_when_its_option_stops():
    texts = [text.get_text() for text in plot_network(QuestionNetwork.compass()).axes[0].texts]
    assert texts.count("forward\nuntil not white") == 15


def test_the_room_is_shaded_where_the_answers_fit():
    questions, walk = QuestionNetwork.compass(), LongWalk(compass(4), 0, state=3)
    score = score_network(TDNetwork(questions), [0], [0])
    score.questions["answer"] = walk.world.answers(questions)[2 * 4 + 3]
    shades = network_figure(questions, score, walk).axes[1].collections[1].get_facecolors()
    # Facing west in the top row, two or three cells from the wall.
    assert np.flatnonzero(shades[:, 0] < 0.6).tolist() == [2 * 4 + 3, 3 * 4 + 3]


def test_a_large_network_is_drawn_in_part_and_says_so():
    figure = plot_network(QuestionNetwork.chain(5_000))
    assert len(nodes(figure)) == 16
    assert figure.axes[0].get_title() == "16 of the 5,000 questions"


def test_answers_are_shown_and_names_stay_text(tmp_path):
    questions = QuestionNetwork.tree(2, 1).named(
        actions=["$\\frac$", "b"], observations=["x", "$^$"]
    )
    network = TDNetwork(questions)
    figure = plot_network(questions, score_network(network, [0, 1] * 20, [0, 1] * 20))
    save_png(figure, tmp_path / "figure.png")  # Mathtext would fail here.
    assert f"{network.answers[1]:.2f}" in [text.get_text() for text in figure.axes[1].texts]


def test_a_score_of_other_questions_is_refused():
    score = score_network(TDNetwork(QuestionNetwork.chain(2)), None, [0, 1])
    with pytest.raises(InputError, match="score is not"):
        plot_network(QuestionNetwork.chain(3), score)
