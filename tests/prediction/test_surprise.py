import numpy as np
import pandas as pd
import pytest

import nexting as nx
from nexting.pipeline.loop import Job, run_job
from tests.prediction.signals import plant


def surprise(frame, **options):
    return nx.Predictor("y", 10, surprise=True, **options).run(frame)["y@10:surprise"]


@pytest.mark.parametrize("learner", ["fast", "full"])
@pytest.mark.parametrize("n_rows", [5000, 20_000])
def test_on_white_noise_it_is_near_one_at_every_horizon(learner, n_rows):
    noise = pd.DataFrame({"y": np.random.default_rng(0).normal(size=n_rows)})
    outputs = nx.Predictor("y", [1, 10, 60, 300], surprise=True, learner=learner).run(noise)
    assert outputs.filter(like="surprise").median().between(0.7, 1.3).all()


def test_a_fault_shows_as_well_in_a_target_that_is_logged_on_every_second_row():
    frame = plant(3000)
    frame.loc[2000, "y"] += 10
    halved = surprise(frame.assign(y=frame["y"].where(frame.index % 2 == 0)))
    assert 0.7 < halved.median() < 1.3
    assert halved.idxmax() in range(2000, 2005)
    assert halved.max() > 3 * halved[:2000].max()


@pytest.mark.parametrize("target", ["Volume Flow RateRMS", "Temperature"])
def test_the_report_ranks_a_real_fault_above_the_warm_up(target, data):
    predictor = nx.Predictor(target, 10, exclude=["anomaly", "changepoint"])
    path = data / "faults/skab/valve1/1.csv"
    first = run_job(path, predictor, Job(drawn=True)).moments.peaks[0]
    assert nx.read_log(path)["anomaly"][first.row] == 1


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
