import numpy as np
import pandas as pd
import pytest

import nexting as nx
from tests.prediction.signals import plant


def surprise(frame, **options):
    return nx.Predictor("y", 10, surprise=True, **options).run(frame)["y@10:surprise"]


def test_it_is_the_recent_td_error_over_the_usual():
    frame = plant(2000)
    result = nx.Predictor("y", 10, surprise=True).run(frame)
    errors = 0.1 * frame["y"] + 0.9 * result["y@10"] - result["y@10"].shift()
    recent, usual = (errors**2).ewm(alpha=0.2).mean(), (errors**2).expanding().mean().shift()
    expected = np.sqrt(recent / usual)
    np.testing.assert_allclose(result["y@10:surprise"][500:], expected[500:], rtol=0.02)


@pytest.mark.parametrize("learner", ["auto", "true-online"])
def test_it_stays_near_one_while_all_is_as_usual(learner):
    values = surprise(plant(5000), learner=learner)
    assert 0.7 < values.median() < 1.2
    assert values.max() < 3.5


@pytest.mark.parametrize("size", [5, 1e12])
def test_a_fault_stands_out_the_alarm_ends_and_a_second_fault_is_seen_too(size):
    frame = plant(3000)
    frame.loc[1000, "y"] += size
    frame.loc[2000, "y"] += 5
    values = surprise(frame)
    usual = values.drop([*range(1000, 1040), *range(2000, 2040)])
    assert min(values[1000], values[2000]) > 1.5 * usual.max()


def test_a_signal_that_stops_obeying_its_input_is_surprising():
    frame = plant(4000)
    frame.loc[3000:, "y"] = 2 * frame["y"][2999] - frame["y"][3000:]
    assert surprise(frame)[3000:3050].mean() > 1.3 * surprise(plant(4000))[3000:3050].mean()


def test_a_constant_is_no_surprise_until_it_moves():
    values = surprise(pd.DataFrame({"y": [0.1] * 1000 + [0.2] * 10}))
    assert (values[:1000] == 0).all()
    assert 10 < values[1000] < 20


def test_a_new_episode_is_no_surprise():
    frame = plant(2000).assign(trial=np.arange(2000) // 1000)
    frame["y"] += 100 * frame["trial"]
    assert surprise(frame, episode="trial").max() < 3.5
