import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nexting as nx
from nexting.prediction.scores import Scoreboard
from nexting.prediction.targets import Horizon, realised_returns
from tests.prediction.signals import untidy
from tests.reference.streams import realised_return


@given(st.integers(0, 1000), st.sampled_from([1, 1.5, 4, 20]))
def test_the_score_follows_its_definition(seed, horizon):
    rng = np.random.default_rng(seed)
    signal = np.where(rng.random(500) < 0.005, np.nan, rng.normal(size=500))
    predicted, trial = rng.normal(size=500), np.arange(500) // 300
    cuts = np.diff(trial, prepend=0) > 0
    truth = np.array([realised_return(signal, t, 1 - 1 / horizon, cuts) for t in range(500)])
    for score in (
        nx.score(signal, predicted, horizon, episode=trial),
        nx.score(signal, predicted, f"{horizon / 2}s", rate=2, starts=cuts),
    ):
        assert score.scored_rows == np.isfinite(truth).sum()
        assert score.mae == pytest.approx(np.nanmean(abs(predicted - truth)))
        assert score.persistence_mae == pytest.approx(np.nanmean(abs(signal - truth)))


def test_persistence_is_scored_on_the_same_rows():
    score = nx.score([0, 1, 3, 7], [1, np.nan, 6, 0], 1)
    assert (score.scored_rows, score.mae, score.persistence_mae, score.ratio) == (2, 0.5, 2.5, 0.2)


def test_a_sum_runs_up_to_the_next_event_and_is_unknown_after_the_last():
    ends = np.array([0, 0, 1, 0, 1, 0], bool)
    realised, settled = realised_returns(np.arange(6.0), 1.0, np.zeros(6, bool), ends)
    np.testing.assert_array_equal(realised, [3, 2, 7, 4, np.nan, np.nan])
    assert settled == 4


def scores_in_blocks(predictor, outcome, length):
    board = Scoreboard(predictor._engine)
    for first in range(0, len(outcome.signal), length):
        board.add(outcome.rows(slice(first, first + length)), None)
    board.finish()
    return board.scores()


def test_scores_do_not_depend_on_the_blocks_and_equal_those_of_whole_series():
    frame = untidy(20_000).drop(columns="time").assign(trial=np.arange(20_000) // 9000)
    predictor = nx.Predictor("y", [2, 400], ahead=7, episode="trial", learner="fast")
    outcome = next(predictor._run(frame)).predicted
    scores = scores_in_blocks(predictor, outcome, 20_000)
    for length in (1, 37, 9000):
        assert scores_in_blocks(predictor, outcome, length) == scores
    for k, asked in enumerate([{"horizon": 2}, {"horizon": 400}, {"ahead": 7}]):
        whole = nx.score(frame["y"], outcome.predicted[:, k], **asked, episode=frame["trial"])
        assert whole == scores[predictor.names[k]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"predicted": [1, 2]}, "each of the signal's 3 rows"),
        ({"predicted": [1, np.inf, 2]}, "must be finite"),
        ({"signal": "abc"}, "must be a number"),
        ({"horizon": 0}, "below 1"),
        ({"horizon": "1s"}, "rate is not known"),
        ({"episode": [1, 2]}, "give one for each row"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(nx.InputError, match=message):
        nx.score(**{"signal": [1, 2, 3], "predicted": [1, 2, 3], "horizon": 1} | arguments)


@pytest.mark.parametrize(
    ("text", "rows"), [("250ms", 10), (" 1 s", 40), ("0.5min", 1200), ("1h", 144e3), ("1e1", 10)]
)
def test_durations(text, rows):
    assert Horizon.parse(text).rows(40) == rows


def test_any_horizon_is_a_sound_length_or_is_refused():
    rng = np.random.default_rng(0)
    amounts = ["1", "0.5", "90", "1e1", "1e9", "0", "-1", "", ".", "1.1.1", "٣"]
    units = ["", "ms", " s", "min", "h", "d", "e", "+"]
    lengths = [amount + unit for amount in amounts for unit in units]
    lengths += [*rng.normal(size=50) * 10.0 ** rng.integers(-2, 9, 50), np.nan, np.inf, 10**400]
    accepted = []
    for length in lengths:
        with contextlib.suppress(nx.InputError):
            accepted.append(Horizon.parse(length).rows(40))
    assert all(1 <= rows <= 1e7 for rows in accepted)
    assert len(accepted) > len(lengths) / 5
