"""An engine that continues with other limits or another alarm, and a copy of its scoreboard."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nexting as nx
from nexting.checkpoint import Section
from nexting.prediction.engine import Engine
from nexting.prediction.scores import Scoreboard

T = np.arange(1500)
NOISE = 0.05 * np.random.default_rng(0).normal(size=(1500, 3))
VALUES = np.sin(T[:, None] / [7, 11, 5]) + NOISE
THIRDS = [slice(first, first + 500) for first in (0, 500, 1000)]


def engine(after=None, **asked):
    """A new engine on three columns, or one that continues from the state of another."""
    asked = {"targets": "a", "ahead": [2, 5], "surprise": True, "learner": "fast", **asked}
    predictor = nx.Predictor(interval=0.9 if asked["targets"] else None, **asked)
    predictor.run(pd.DataFrame(VALUES[:1], columns=["a", "b", "c"]))
    new = Engine(predictor._settings, predictor._engine.columns)
    if after:
        new.load_state(Section(copy.deepcopy(after.state())))
    return new


def advance(engine, rows):
    return engine.advance(VALUES[rows], T[rows] == 0, None, True)


def outputs(engine, rows):
    return pd.DataFrame(advance(engine, rows).outputs, columns=engine.output_names)


@pytest.mark.parametrize("learner", ["fast", "full"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"limits": "a>0.5", "alarm": 500}),
        ({"limits": ["a>0.5", "a<0"], "alarm": 500}, {"limits": ["a>0.9", "a<0"]}),
        ({"limits": ["b>0", "c>0"]}, {"limits": "c>0"}),
        ({"limits": "b>0"}, {"limits": ["c>0", "b>0"]}),
        ({"limits": "b>0"}, {}),
    ],
)
def test_other_limits_leave_all_that_is_kept_as_it_would_have_been(learner, before, after):
    unchanged = engine(learner=learner, **before)
    advance(unchanged, THIRDS[0])
    changed = engine(unchanged, learner=learner, **after)
    expected, found = outputs(unchanged, THIRDS[1]), outputs(changed, THIRDS[1])
    kept = found.columns.intersection(expected.columns)
    assert_array_equal(found[kept], expected[kept])

    resumed = engine(changed, learner=learner, **after)
    assert_array_equal(outputs(resumed, THIRDS[2]), outputs(changed, THIRDS[2]))
    assert len(resumed.explain()) == len(resumed.predictions)


@pytest.mark.parametrize("first", [{}, {"targets": (), "limits": "b>0"}])
def test_a_limit_on_a_new_column_is_learned(first):
    earlier = engine(**first)
    advance(earlier, THIRDS[0])
    later = engine(earlier, **{**first, "limits": "c>0.5"})
    advance(later, THIRDS[1])
    chances = outputs(later, THIRDS[2])["c>0.5 within 5"]
    passed = pd.Series(VALUES[THIRDS[2], 2]).rolling(5).max().shift(-5) > 0.5
    assert np.mean((chances - passed)[:-5] ** 2) < 0.05


def test_a_copy_of_a_scoreboard_scores_the_rows_so_far_and_changes_nothing():
    running = engine(horizons=200, alarm=500)
    boards = [Scoreboard(running, drawn=True) for _ in range(3)]
    out = advance(running, slice(1200))
    for board in boards:
        board._batch_rows = 500  # So some rows are waiting.
        board.add(out, None)
    copied, undisturbed, stopped = boards
    twin = copied.copy()
    twin.finish()
    out = advance(running, slice(1200, None))
    copied.add(out, None)
    undisturbed.add(out, None)
    for board in boards:
        board.finish()
    assert twin.scores() == stopped.scores() != copied.scores() == undisturbed.scores()
