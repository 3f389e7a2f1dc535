"""The simple rules against their definitions, and the verdict that rests on them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nexting as nx
from nexting.prediction import baselines
from nexting.prediction.targets import realised_returns
from tests.reference.full import running_mean

T = 600
Y = np.random.default_rng(0).normal(size=T)
NO_CUTS = np.zeros(T, bool)


def guesses(rule, realised=Y):
    """In two blocks."""
    found = np.empty((2, len(rule.names), T // 2))
    for part, rows in zip(found, np.split(np.arange(T), 2), strict=True):
        rule.fill(baselines.SettledRows(Y[rows], realised[rows], NO_CUTS[rows], np.empty(0)), part)
    return np.hstack(found)


def test_moving_averages():
    expected = [running_mean(Y, length) for length in (2, 8, 32, 128, 512, np.inf)]
    assert_allclose(guesses(baselines.MovingAverages(8)), expected)


def test_the_seasonal_rule_uses_only_the_last_period():
    realised, _ = realised_returns(Y, 0.9, NO_CUTS)
    [found] = guesses(baselines.Season("day", 20, 0.9), realised)
    weights = 0.9 ** np.arange(20)
    expected = [np.average(Y[t - 19 : t + 1], weights=weights) for t in range(20, 300)]
    assert np.isnan(found[:20]).all()
    assert_allclose(found[20:300], expected)


def test_the_rates_of_events_count_only_rows_that_are_over():
    events = (pd.Series(Y).rolling(5).max().shift(-5) > 1).to_numpy(float)
    past_limit, so_far, on_this_side = guesses(baselines.EventRules(1.0, 1.0, 5), events)
    assert_allclose(past_limit, Y > 1)
    for t in range(5, T, 7):
        over, side = events[: t - 4], past_limit[t]
        same = over[past_limit[: t - 4] == side]
        assert so_far[t] == pytest.approx((over.sum() + side) / (len(over) + 1))
        assert on_this_side[t] == pytest.approx((same.sum() + side) / (len(same) + 1))


def test_white_noise_is_no_better_than_a_simple_rule():
    noise = pd.DataFrame({"y": np.random.default_rng(0).normal(size=5000)})
    scores = nx.run(noise, nx.Predictor("y", 10))
    score = scores["y@10"]
    assert score.ratio < 0.3
    assert score.baseline_ratio > 0.99
    assert score.baseline in scores.sentences[0]
    assert "beats" not in scores.sentences[0]


def test_a_daily_pattern_is_judged_against_the_same_time_a_day_ago():
    hours = np.arange(24 * 12)
    y = np.random.default_rng(0).normal(size=24)[hours % 24]
    scores = nx.run(pd.DataFrame({"time": 3600 * hours, "y": y}), nx.Predictor("y", ahead=3))
    assert scores.json["predictions"][0]["baseline"] == "same time a day ago"
