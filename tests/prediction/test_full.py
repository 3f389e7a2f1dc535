"""What the `full` model promises, through the public interface."""

import zipfile

import numpy as np
import pandas as pd
import pytest

import nexting as nx
from tests.prediction.signals import assert_same, plant, ratio, smooth, stepped, untidy


def full(**options):
    """Means and values ahead, on single rows and on ticks of several rows."""
    options = {"horizons": [3, 100], "ahead": [4, 300], "episode": "trial"} | options
    return nx.Predictor("y", learner="full", **options)


@pytest.mark.parametrize("n_inputs", [2, 9])
def test_blocks_steps_and_checkpoints_give_the_same_bits(n_inputs, tmp_path):
    frame = untidy(2400, n_inputs).assign(trial=np.arange(2400) // 900)
    whole = full(rate=40).run(frame)
    predictor = full(rate=40)
    parts = [predictor.run(frame[:701]), stepped(predictor, frame[701:760])]
    for first, end in [(760, 1501), (1501, 2400)]:
        predictor.save(tmp_path / "model.nx")
        predictor = nx.load(tmp_path / "model.nx")
        parts.append(predictor.run(frame[first:end]))
    assert_same(pd.concat(parts), whole)


def test_frozen_use_gives_the_same_bits_for_any_split(tmp_path):
    frame = untidy(2400).assign(trial=np.arange(2400) // 900)
    first, second = full(), full()
    first.run(frame[:1500])
    second.run(frame[:1500])
    whole = first.run(frame[1500:], learn=False)
    parts = [stepped(second, frame[1500:1533], learn=False)]
    second.save(tmp_path / "model.nx")
    parts.append(nx.load(tmp_path / "model.nx").run(frame[1533:], learn=False))
    assert_same(pd.concat(parts), whole)


def test_it_beats_fast_on_a_delayed_input():
    frame = plant(5000)
    late = slice(2500, None)
    assert ratio(frame, 3, late, learner="full") < 0.9 * ratio(frame, 3, late, learner="fast")


def test_too_many_predictions_are_refused_before_any_work():
    with pytest.raises(nx.InputError, match=r"257 predictions.*'fast'"):
        nx.Predictor("y", range(1, 258), learner="full")
    with pytest.raises(nx.InputError, match=r"303 predictions.*'fast'"):
        nx.Predictor("y", range(1, 101), ahead=1, limits=["a>1", "b>1"], learner="full")


def test_asking_for_more_predictions_makes_none_worse():
    hours = np.arange(24 * 7 * 20)
    demand = (2 + np.sin(2 * np.pi * hours / 24)) * np.where(hours // 24 % 7 < 5, 300, 100)
    frame = pd.DataFrame({"x": demand + 30 * np.random.default_rng(0).normal(size=len(hours))})
    together = nx.Predictor("x", ahead=range(1, 25)).run(frame)
    for rows in (2, 9, 12, 24):
        alone = nx.Predictor("x", ahead=rows).run(frame)
        errors = [
            (f[f"x+{rows}"] - frame["x"].shift(-rows)).abs().mean() for f in (together, alone)
        ]
        assert errors[0] < 1.05 * errors[1]


def test_a_signal_that_has_repeated_itself_is_predicted_at_once():
    rng = np.random.default_rng(0)
    y = np.tile(smooth(rng.normal(size=70), 0.8), 4) + 0.05 * rng.normal(size=280)
    predicted = nx.Predictor("y", ahead=20).run(pd.DataFrame({"y": y}))["y+20"]
    assert (
        np.abs(predicted[100:200] - y[120:220]).mean()
        < 0.2 * np.abs(y[100:200] - y[120:220]).mean()
    )


@pytest.mark.parametrize("seed", range(4))
def test_trust_from_the_first_noise_does_not_hold_back_a_large_movement(seed):
    rise = 40 * np.sin(np.maximum(np.arange(5000) - 3000, 0) / 2000 * np.pi / 2)
    y = rise + np.random.default_rng(seed).normal(size=5000)
    predicted = nx.Predictor("y", 300).run(pd.DataFrame({"y": y}))
    assert nx.score(y, predicted["y@300"], 300).ratio < 1.025


def test_a_signal_that_shrinks_a_hundredfold_is_no_worse_than_persistence():
    rng = np.random.default_rng(0)
    y = np.sin(np.arange(4010) / 8) + 0.1 * smooth(rng.normal(size=4010), 0.8)
    y[:3000] *= 100
    predicted = nx.Predictor("y", ahead=10).run(pd.DataFrame({"y": y}))["y+10"].to_numpy()
    assert np.abs(predicted[3000:-10] - y[3010:]).mean() < np.abs(y[3000:-10] - y[3010:]).mean()


@pytest.mark.parametrize("learner", ["fast", "full"])
@pytest.mark.parametrize("later", ["walk", "faster", "faint"])
def test_a_frozen_model_is_not_much_worse_than_persistence_on_a_changed_stream(later, learner):
    rng = np.random.default_rng(0)
    rows = np.arange(3000)
    predictor = nx.Predictor("y", 10, ahead=10, learner=learner)
    predictor.run(pd.DataFrame({"y": np.sin(rows / 8) + 0.05 * rng.normal(size=3000)}))
    y = {
        "walk": 0.05 * rng.normal(size=3000).cumsum(),
        "faster": np.sin(rows / 1.7),
        "faint": 0.7 + 0.2 * np.sin(rows / 40),
    }[later]
    predicted = predictor.run(pd.DataFrame({"y": y}), learn=False)
    assert nx.score(y, predicted["y@10"], 10).ratio < 1.1
    assert np.abs(predicted["y+10"][:-10] - y[10:]).mean() < 1.1 * np.abs(y[:-10] - y[10:]).mean()


def test_a_mean_that_is_shorter_than_its_target_s_period_stays_with_persistence():
    y = np.where(np.arange(20_000) % 10 == 0, np.sin(np.arange(20_000) / 30), np.nan)
    assert ratio(y, 3) < 1.02


@pytest.mark.parametrize("learner", ["fast", "full"])
def test_threads_change_no_bit(learner):
    frame = untidy(1200)
    one, three = (
        nx.Predictor(["y", "x0"], [2, 9], ahead=4, learner=learner, threads=n) for n in (1, 3)
    )
    assert_same(three.run(frame), one.run(frame))


def test_a_week_of_minutes_is_found_and_beats_the_same_time_last_week():
    days = np.arange(60 * 1440) / 1440
    noise = 0.3 * np.random.default_rng(0).normal(size=len(days))
    y = np.sin(2 * np.pi * days) + (days % 7 >= 5) + noise
    predicted = nx.Predictor("y", 360).run(pd.DataFrame({"y": y})).iloc[:, 0]
    score = nx.score(y, predicted.where(days > 30), "6h", rate=1 / 60)
    assert score.baseline == "same time a week ago"
    assert score.baseline_ratio < 1


@pytest.mark.parametrize("horizon", [250, 2000])
def test_a_sawtooth_is_learned(horizon):
    assert ratio(np.arange(200_000) % 1000 * 0.36, horizon, slice(100_000, None)) < 0.1


@pytest.mark.parametrize("learner", ["fast", "full"])
@pytest.mark.parametrize("horizon", [1, 10])
@pytest.mark.parametrize("rate", [0.002, 0.02])
def test_the_mean_prediction_of_rare_events_is_their_rate(rate, horizon, learner):
    events = 1.0 * (np.random.default_rng(0).random(40_000) < rate)
    predicted = (
        nx.Predictor("y", horizon, learner=learner).run(pd.DataFrame({"y": events})).iloc[:, 0]
    )
    assert predicted[20_000:].mean() == pytest.approx(events[20_000:].mean(), rel=0.15)
    assert nx.score(events, predicted, horizon).ratio <= 1.02


def test_a_spike_costs_little():
    frame = plant(6000)
    spiked = frame.assign(y=frame["y"] + 1000 * (frame.index == 1500))
    late = slice(3000, None)
    assert ratio(spiked, 5, late) < 1.05 * ratio(frame, 5, late)


def test_frozen_use_keeps_what_was_learned():
    y = np.tile(np.random.default_rng(0).normal(size=300), 30)
    frame = pd.DataFrame({"y": y})
    predictor = nx.Predictor("y", 5)
    predictor.run(frame[:6000])
    assert nx.score(y[6000:], predictor.run(frame[6000:], learn=False), 5).ratio < 0.1


@pytest.mark.parametrize("asked", [{"horizons": 128}, {"horizons": 10**5}, {"ahead": 10**5}])
def test_the_state_of_a_prediction_is_under_4_mb(asked, tmp_path):
    predictor = nx.Predictor("y", learner="full", **asked)
    predictor.run(plant(50, 6))
    predictor.save(tmp_path / "model.nx")
    with zipfile.ZipFile(tmp_path / "model.nx") as archive:
        assert sum(member.file_size for member in archive.infolist()) < 4e6


def test_a_frozen_model_follows_a_signal_to_a_level_that_it_has_not_seen():
    rows = np.arange(9000)
    y = np.sin(rows / 20) + 0.3 * np.random.default_rng(0).normal(size=9000) + 5 * (rows > 6100)
    predictor = nx.Predictor("y", 10)
    predictor.run(pd.DataFrame({"y": y[:6000]}))
    predicted = predictor.run(pd.DataFrame({"y": y[6000:]}), learn=False)
    assert nx.score(y[7000:], predicted[1000:], 10).ratio < 1.25
