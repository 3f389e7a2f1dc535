import numpy as np
import pandas as pd
import pytest

import nexting as nx
from nexting.prediction.scores import Scoreboard
from tests.prediction.signals import assert_same, stepped

POLICY = {"action": "move", "actions": ["left", "right"], "probability": "chance"}
ASKED = [
    nx.Question("rows", until="bump"),
    nx.Question("cost", until="bump", target="cost", horizon=20),
    nx.Question("if_right", target="place", horizon=4, keep="right", **POLICY),
    nx.Question("rows_if_right", until="bump", keep="right", **POLICY),
]


def corridor(n_rows, right=0.6, seed=0):
    """A walk over places 0 to 5. Stepping right from 5 bumps, and leads back to 0."""
    moves = np.random.default_rng(seed).random(n_rows) < right
    places, bumps = np.zeros(n_rows), np.zeros(n_rows)
    for t in range(n_rows - 1):
        place = max(places[t] + (1 if moves[t] else -1), 0)
        places[t + 1], bumps[t + 1] = place % 6, place == 6
    chances, names = np.where(moves, right, 1 - right), np.where(moves, "right", "left")
    return pd.DataFrame(
        {"place": places, "bump": bumps, "cost": 2.0, "move": names, "chance": chances}
    )


def by_place(frame, question):
    result = nx.Predictor(inputs="place", questions=question).run(frame)[question.name]
    return result[len(frame) // 2 :].groupby(frame["place"]).mean().to_numpy()


def test_how_long_until_the_bump():
    onward = np.diag([0.6] * 5, 1) + np.diag([0.4] * 5, -1) + np.diag([0.4, 0, 0, 0, 0, 0])
    expected = np.linalg.solve(np.eye(6) - onward, np.ones(6))
    np.testing.assert_allclose(by_place(corridor(40_000), ASKED[0]), expected, rtol=0.08)


def test_how_much_until_then_is_discounted_by_a_horizon():
    expected = [2 * sum(0.95**k for k in range(6 - place)) for place in range(6)]
    np.testing.assert_allclose(by_place(corridor(10_000, right=1), ASKED[1]), expected, rtol=1e-3)


def test_if_the_action_were_kept():
    frame = corridor(40_000, right=0.5)
    weights = 0.25 * 0.75 ** np.arange(200)
    expected = [weights @ ((place + 1 + np.arange(200)) % 6) for place in range(6)]
    np.testing.assert_allclose(by_place(frame, ASKED[2]), expected, atol=0.1)
    np.testing.assert_allclose(by_place(frame, ASKED[3]), [6, 5, 4, 3, 2, 1], atol=0.15)


def test_the_logged_probability_corrects_for_what_the_inputs_do_not_show():
    rng = np.random.default_rng(0)
    lucky = rng.random(60_000) < 0.5
    chance = np.where(lucky, 0.9, 0.1)
    right = rng.random(60_000) < chance
    frame = pd.DataFrame({"gain": np.roll(lucky & right, 1), "done": 1, "nothing": 0})
    frame["move"], frame["chance"] = np.where(right, "right", "left"), np.where(right, chance, 1)
    question = nx.Question("q", target="gain", until="done", keep="right", **POLICY)
    result = nx.Predictor(inputs="nothing", questions=question).run(frame)["q"]
    assert result[30_000:].mean() == pytest.approx(0.5, abs=0.04)  # It would be 0.9 uncorrected.


@pytest.mark.parametrize("chance", [1, 0.5, 0.01, 1e-9])
@pytest.mark.parametrize("horizon", [5, 200])
def test_no_logged_probability_makes_an_answer_diverge(chance, horizon):
    frame = pd.DataFrame({"y": np.sin(np.arange(6000) / 30), "move": "right", "chance": chance})
    question = nx.Question("q", target="y", horizon=horizon, keep="right", **POLICY)
    assert nx.Predictor(questions=question).run(frame)["q"].abs().max() < 4


def test_steps_blocks_and_resuming_agree_bit_for_bit(tmp_path):
    frame = corridor(300).assign(trial=np.arange(300) // 170)
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.03)
    whole, by_row, resumed = (
        nx.Predictor("place", 3, ["place"], questions=ASKED, episode="trial", surprise=True)
        for _ in range(3)
    )
    expected = whole.run(frame)
    assert list(expected)[:5] == ["place@3", "rows", "cost", "if_right", "rows_if_right"]
    assert_same(stepped(by_row, frame), expected)
    resumed.run(frame[:101])
    resumed.save(tmp_path / "model.nx")
    assert_same(nx.load(tmp_path / "model.nx").run(frame[101:]), expected[101:])


def scored(frame):
    predictor = nx.Predictor(inputs="place", questions=ASKED)
    outcome = next(predictor._run(frame)).predicted
    board = Scoreboard(predictor._engine)
    board.add(outcome, None)
    board.finish()
    return board.results()


def test_a_long_wait_is_learned_from_a_noisy_signal_that_rises_and_falls():
    rng, wave = np.random.default_rng(0), np.sin(np.arange(30_000) / 20)
    noise, walk = 0.1 * rng.normal(size=30_000), rng.normal(size=30_000).cumsum()
    frame = pd.DataFrame({"x": wave + noise, "walk": walk, "bump": wave > 0.998})
    bumps, rows = np.flatnonzero(frame["bump"]), np.arange(15_000, 29_000)
    waits = bumps[np.searchsorted(bumps, rows, "right")] - rows
    predicted = nx.Predictor(questions=ASKED[0]).run(frame)["rows"][rows]
    assert abs(predicted - waits).mean() < 0.4 * abs(waits.mean() - waits).mean()


def test_only_what_was_seen_through_is_scored():
    frame = corridor(5000)
    rows, _, if_right, rows_if_right = scored(frame)
    bumps = np.flatnonzero(frame["bump"])
    assert rows[1].scored_rows == bumps[-1] - bumps[0]  # The baseline needs a first event.
    assert "against the mean so far" in rows.score.note
    assert rows_if_right[1].ratio < 0.5
    assert 0 < rows_if_right[1].scored_rows < rows[1].scored_rows / 2
    assert if_right[1].scored_rows < 5


def test_where_nothing_can_be_scored_it_says_so():
    for _, score in scored(corridor(50, right=0)):
        assert score.mae is None
        assert score.note.startswith("cannot be scored")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ({"chance": 0.0}, "'chance' is 0 on row"),
        ({"chance": -0.5}, "above 0 and at most 1"),
        ({"chance": 1.5}, "above 0 and at most 1"),
        ({"move": "rihgt"}, "unknown action 'rihgt'; did you mean 'right'"),
    ],
)
def test_an_impossible_row_is_refused_and_changes_nothing(cell, message):
    frame, predictor = corridor(60), nx.Predictor("place", 3, questions=ASKED)
    untouched = nx.Predictor("place", 3, questions=ASKED).run(frame)
    predictor.run(frame[:30])
    spoiled = frame.copy()
    spoiled.loc[40, list(cell)] = list(cell.values())
    with pytest.raises(nx.InputError, match=message):
        predictor.run(spoiled[30:])
    with pytest.raises(nx.InputError, match=message):
        predictor.step(spoiled.loc[40])
    assert_same(predictor.run(frame[30:]), untouched[30:])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs until="),
        ({"until": 3}, "give a column's name"),
        ({"until": ""}, "give a column's name"),
        ({"until": "bump", "horizon": 0}, "below 1"),
        ({"until": "bump", "keep": "left"}, "needs action=, actions=, probability="),
        ({"until": "bump", "keep": "up", **POLICY}, "unknown action 'up'"),
        ({"until": "bump", "keep": "a", **POLICY, "actions": "ab"}, "needs a list"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(arguments, message):
    with pytest.raises(nx.InputError, match=message):
        nx.Question("q", **arguments)


def test_which_way_a_signal_goes_later_never_reaches_an_earlier_answer():
    jumped = np.r_[0, 1, 2, 3, np.full(96, 100.0)]  # Nothing here counts as a plain change.
    for later in (np.arange(100.0), -np.arange(100.0)):
        frame = pd.DataFrame({"x": np.r_[jumped, 100 + later], "bump": np.arange(200) % 7 == 0})
        by_block, by_row = (nx.Predictor(inputs="x", questions=ASKED[0]) for _ in range(2))
        assert_same(by_block.run(frame), stepped(by_row, frame))
