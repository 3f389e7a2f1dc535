"""What `fast` promises beyond the tests of the default learner: resets, rare events, threads."""

import numpy as np
import pandas as pd
import pytest

import nexting as nx
from nexting.features.changes import Changes
from nexting.prediction.models.fast import Fast
from nexting.prediction.models.interface import ModelSpec
from tests.prediction.signals import plant, ratio

MINUTES_A_DAY = 1440


@pytest.mark.parametrize("horizon", [250, 500, 1000, 2000])
def test_a_sawtooth_is_learned(horizon):
    assert ratio(np.arange(200_000) % 1000 * 0.36, horizon, learner="fast") < 0.3


@pytest.mark.parametrize("horizon", [60, 250, 1000, 2000])
def test_a_meter_that_resets_daily_is_learned(horizon):
    minutes = np.arange(30 * MINUTES_A_DAY)
    usual = 1.1 + np.sin(2 * np.pi * minutes / MINUTES_A_DAY)
    used = pd.Series(usual * np.random.default_rng(0).gamma(2, size=len(minutes)))
    meter = used.groupby(minutes // MINUTES_A_DAY).cumsum().to_numpy()
    assert ratio(meter, horizon, learner="fast") < 0.9


@pytest.mark.parametrize("horizon", [1, 3, 10])
@pytest.mark.parametrize("seed", range(5))
def test_rare_events_are_no_worse_than_persistence(horizon, seed):
    events = np.random.default_rng(seed).random(20_000) < 0.002
    assert ratio(events.astype(float), horizon, learner="fast") <= 1.02


def test_spikes_on_a_ramp_are_not_taken_for_resets():
    ramp = np.arange(12_000) + np.random.default_rng(0).normal(size=12_000)
    spiked = np.where(np.arange(12_000) % 1000 == 999, 0.0, ramp)
    predicted = nx.Predictor("y", 10, learner="fast").run(pd.DataFrame({"y": spiked}))["y@10"]
    assert nx.score(ramp, predicted.where(spiked != 0), 10).ratio < 0.2


def test_it_says_which_inputs_and_experts_it_uses():
    values = plant(3000, 20).to_numpy().copy()
    model = Fast(ModelSpec(21, [None] * 21, np.array([0]), [5.0]))
    model(Changes(21)(values, np.arange(3000) == 0), True)
    [explanation] = model.explain()
    assert len(explanation.inputs) == 6
    assert 20 in explanation.inputs
    assert list(explanation.experts) == ["persistence", "quick", "broad", "steady", "tiled"]
    assert sum(explanation.experts.values()) == pytest.approx(1)
    assert explanation.experts["persistence"] < 0.1
